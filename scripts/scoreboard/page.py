"""docs/scoreboard.md and the README's table, from the results and the findings."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from scripts.scoreboard import findings, tables
from scripts.scoreboard.environments import ROOT
from scripts.scoreboard.findings import ProgramFinding
from scripts.scoreboard.profiles import PROFILES
from scripts.scoreboard.results import Result
from scripts.scoreboard.rows import ROWS, Row

README_TABLE = re.compile(r"(?<=<!-- scoreboard -->\n).*?(?=\n<!-- /scoreboard -->)", re.DOTALL)
_NOT_JUDGED_YET = "Not judged yet (a framework's bare name is its unstreamed row)"


def problems(results: Mapping[str, Result]) -> list[str]:
    """Why no page may be made from these."""
    programs = {row.name: results[row.name].violated for row in ROWS if row.name in results}
    profiles = {p.name: results[p.key].violated for p in PROFILES if p.key in results}
    return [
        *findings.mismatches(programs, findings.about_programs()),
        *findings.mismatches(profiles, findings.about_profiles()),
        *(
            f"{finding.confirmed_by} has not seen its fault in {row}"
            for finding in findings.about_programs()
            for row in finding.rows
            if row in results and finding.confirmed_by not in results[row].confirmed
        ),
    ]


def files(results: Mapping[str, Result]) -> dict[Path, str]:
    found = findings.about_programs()
    programs = tables.of_programs(results, found)
    judged = [row for row in ROWS if row.name in results]
    names = [*(row.name for row in ROWS), *(profile.key for profile in PROFILES)]
    missing = ", ".join(f"`{name}`" for name in names if name not in results)
    template = Path(__file__).with_name("page.md").read_text(encoding="utf-8")
    page = template.format(
        programs=programs,
        findings="\n".join(_findings(found, judged)),
        program_versions=_versions(results[row.name] for row in judged),
        profiles=tables.of_profiles(results, findings.about_profiles()),
        profile_versions=_versions(results[p.key] for p in PROFILES if p.key in results),
        missing=f"\n- {_NOT_JUDGED_YET}: {missing}." if missing else "",
        effort=" or ".join(sorted({f"`{result.effort}`" for result in results.values()})),
    )
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    return {
        ROOT / "docs/scoreboard.md": page,
        ROOT / "README.md": README_TABLE.sub(lambda _: programs, readme),
    }


def _findings(found: Sequence[ProgramFinding], rows: Sequence[Row]) -> Iterator[str]:
    for finding in found:
        titles = {row.program: row.title for row in rows if row.name in finding.rows}
        if not titles:
            continue
        option = f", with {finding.option}" if finding.option else ""
        notes = (f" {titles[p]} documents it in {at}." for p, at in finding.documented.items())
        yield (
            f"- **{finding.brief[0].upper()}{finding.brief[1:]}** "
            f"({', '.join(dict.fromkeys(titles.values()))}{option}; `{finding.rules[0]}`). "
            f"{finding.what}{''.join(notes)} {finding.fix}".rstrip()
        )


def _versions(results: Iterable[Result]) -> str:
    pins = {f"{name} {at}" for result in results for name, at in result.versions.items()}
    return ", ".join(sorted(pins))
