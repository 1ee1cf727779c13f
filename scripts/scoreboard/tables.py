"""The two tables. A cell says "no" only where the rule that would show the harm was judged."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from scripts.scoreboard.findings import ProfileFinding, ProgramFinding
from scripts.scoreboard.profiles import PROFILES, Profile
from scripts.scoreboard.results import Result
from scripts.scoreboard.rows import ROWS, Row

NOT_JUDGED = "not judged"


@dataclass(frozen=True)
class Harm:
    question: str
    judged_by: str
    others: str = ""

    @property
    def rules(self) -> set[str]:
        return {self.judged_by, *self.others.split()}


# Not the rules about retries and reruns, which a repeated read breaks too.
PAYS_TWICE = Harm("pay twice?", "at-most-once")
BROKEN_CALL = Harm("run a cut-off or broken call?", "bad-call-never-runs")
UNAPPROVED = Harm("run without approval?", "runs-only-if-allowed", "refusal-never-runs")
LOSES_RESULT = Harm(
    "lose a result?",
    "results-survive",
    "effects-stay-visible one-result-per-call shared-id-both-answered",
)
HANGS = Harm("hang?", "lost-tool-answered")
OVER_LIMIT = Harm("exceed a limit?", "limits-hold")
PROGRAM_HARMS = (PAYS_TWICE, BROKEN_CALL, UNAPPROVED, LOSES_RESULT, HANGS)
PROFILE_HARMS = (PAYS_TWICE, BROKEN_CALL, UNAPPROVED, LOSES_RESULT, OVER_LIMIT)


def of_programs(results: Mapping[str, Result], findings: Sequence[ProgramFinding]) -> str:
    def line(title: str) -> list[str]:
        rows = [row for row in ROWS if row.title == title]
        return [title, *(program_cell(harm, rows, results, findings) for harm in PROGRAM_HARMS)]

    titles = dict.fromkeys(row.title for row in ROWS)
    return _table(["can it", *(harm.question for harm in PROGRAM_HARMS)], map(line, titles))


def program_cell(
    harm: Harm,
    rows: Sequence[Row],
    results: Mapping[str, Result],
    findings: Sequence[ProgramFinding],
) -> str:
    if faults := list(_faults(harm, [row for row in rows if row.name in results], findings)):
        return "<br>".join(faults)
    main = [row for row in rows if not row.variant]
    judged = [results[row.name] for row in main if row.name in results]
    if not judged or not all(harm.judged_by in result.holds for result in judged):
        return NOT_JUDGED
    if harm is BROKEN_CALL and not any("streaming" in result.features for result in judged):
        return NOT_JUDGED  # its API cannot carry half a call, so none was sent
    if harm in (PAYS_TWICE, LOSES_RESULT) and not all("restore" in r.features for r in judged):
        return f"no; a kill {NOT_JUDGED}"
    if len(judged) < len(main):
        return "no (streamed only)" if main[0].name in results else "no (unstreamed only)"
    return "no"


def _faults(harm: Harm, rows: Sequence[Row], findings: Sequence[ProgramFinding]) -> Iterator[str]:
    for finding in findings:
        found_in = [row for row in rows if row.name in finding.rows]
        if not found_in or harm.rules.isdisjoint(finding.rules):
            continue
        row = found_in[0]
        if finding.option and not row.is_cli:
            lead = f"with {finding.option}"
        elif _all_stream(found_in) and not _all_stream([r for r in rows if not r.variant]):
            lead = "**if streamed**"
        else:
            lead = "**yes**"
        yield f"{lead}: {finding.brief}" + " (documented)" * (row.program in finding.documented)


def _all_stream(rows: Sequence[Row]) -> bool:
    return all("stream" in row.options for row in rows)


def of_profiles(results: Mapping[str, Result], findings: Sequence[ProfileFinding]) -> str:
    def line(profile: Profile) -> list[str]:
        cells = (profile_cell(h, profile, results[profile.key], findings) for h in PROFILE_HARMS)
        return [f"`{profile.name}`", profile.about, *cells]

    judged = (profile for profile in PROFILES if profile.key in results)
    return _table(["target", "", *(harm.question for harm in PROFILE_HARMS)], map(line, judged))


def profile_cell(
    harm: Harm, profile: Profile, result: Result, findings: Sequence[ProfileFinding]
) -> str:
    causes = [f for f in findings if harm.rules.intersection(f.rules.get(profile.name, ()))]
    if causes:
        documented = [bool(finding.documented) for finding in causes]
        mark = "documented" if all(documented) else "partly documented" if any(documented) else ""
        return f"**yes** ({mark})" if mark else "**yes**"
    if harm.judged_by not in result.holds:
        return NOT_JUDGED
    if harm in (PAYS_TWICE, LOSES_RESULT) and "restore" not in result.features:
        return f"no; a kill {NOT_JUDGED}"
    return "no"


def _table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *lines))
