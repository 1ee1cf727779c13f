"""`harnesscheck prove`."""

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import TYPE_CHECKING

from harness_spec import VERSION, Json
from harnesscheck._cli.options import positive
from harnesscheck._core.claim import SECONDS, THEOREM_SECONDS, Claim, ProofResult, Status
from harnesscheck._core.errors import UsageError
from harnesscheck._core.exploration import Exploration
from harnesscheck._core.files import write_json
from harnesscheck._core.text import plural, printable
from harnesscheck._core.theorem import Theorem
from harnesscheck._prove.against import agreement
from harnesscheck._reporting.as_text import wrap

if TYPE_CHECKING:
    from harnesscheck._prove.jobs import Subject

_KINDS = (
    (Theorem, "theorems", "theorem", "proved by induction"),
    (Exploration, "explorations", "exploration", "held within their bounds"),
    (Claim, "claims", "lemma", "confirmed over all paths"),
)
_SCOPE = (
    "The theorems are about the step functions that the reference runs, and the lemmas about "
    "single decisions. The shell that feeds the steps is tested, not proved. To test a harness of "
    "your own, use `harnesscheck verify`."
)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--json", metavar="FILE", help="write the results as JSON")
    parser.add_argument(
        "--against",
        action="append",
        default=[],
        metavar="DECISION=FUNCTION",
        help="instead, hold your own pure function (package.module:name or path/file.py:name) "
        "against one of the spec's, such as should_retry; may be repeated",
    )
    parser.add_argument(
        "--timeout",
        type=positive(float),
        metavar="SECONDS",
        help="CPU time for one proof before it counts as unknown "
        f"(default: {THEOREM_SECONDS:g} for a theorem, {SECONDS:g} for a lemma)",
    )


def run(args: Namespace) -> int:
    _need_crosshair()
    show = args.json != "-"
    settled: list[tuple[Subject, ProofResult]] = []
    for subject, result in _settled(args.against, args.timeout):
        settled.append((subject, result))
        # A lemma that holds is only counted. The JSON report and docs/proofs.md list them all.
        quiet = isinstance(subject, Claim) and result.status is Status.CONFIRMED
        if show and (args.against or not quiet):
            _show(subject, result)
    report: dict[str, Json] = {"spec": VERSION}
    for kind, field, noun, good in _KINDS:
        own = [(subject, result) for subject, result in settled if isinstance(subject, kind)]
        report[field] = [_entry(*each) for each in own]
        if show and own:
            print(_count("claim" if args.against else noun, good, [result for _, result in own]))
    if show and not args.against:
        print(*wrap(_SCOPE, ""), sep="\n")
    if args.json:
        write_json(args.json, report)
    statuses = {result.status for _, result in settled}
    return 1 if Status.REFUTED in statuses else 3 if Status.UNKNOWN in statuses else 0


def _need_crosshair() -> None:
    try:
        import_module("harnesscheck._prove.solver")
    except ModuleNotFoundError as error:
        raise UsageError(
            f"prove needs CrossHair, and there is no module {error.name}: install harnesscheck's "
            "'prove' extra, with `pip install '/path/to/clone[prove]'`"
        ) from None


def _settled(
    against: Sequence[str], seconds: float | None
) -> Iterator[tuple["Subject", ProofResult]]:
    from harnesscheck._prove.jobs import settle, settle_all

    if not against:
        yield from settle_all(seconds)
    with redirect_stdout(sys.stderr):  # what the user's code prints is no part of the report
        claims = [agreement(text) for text in against]
    for claim in claims:
        with redirect_stdout(sys.stderr):
            result = settle(claim, seconds)
        yield claim, result


def _show(subject: "Subject", result: ProofResult) -> None:
    good, size, verb = "confirmed", plural(result.visited, "path"), "backs "
    if isinstance(subject, Theorem):
        good, verb = "proved", "proves"
        size += f" in {plural(result.cases, 'case')}, of which {result.vacuous:,} cannot arise"
    elif isinstance(subject, Exploration):
        good, size = "explored", plural(result.visited, "state")
    status = good if result.status is Status.CONFIRMED else result.status
    lines = [f"{status:<10} {printable(subject.name)} ({size})", *wrap(subject.sentence, "    ")]
    if isinstance(subject, Exploration):
        lines += wrap(subject.bounds, "    bounds  ")
    lines += wrap(", ".join(subject.rules), f"    {verb}  ")
    if isinstance(subject, Theorem):
        lines += wrap(", ".join(subject.bears_on), "    in part ")
    lines += wrap(result.detail, "    found   ")
    print(*lines, sep="\n", flush=True)


def _count(noun: str, good: str, results: Sequence[ProofResult]) -> str:
    counts = Counter(result.status for result in results)
    return (
        f"{plural(len(results), noun)}: {counts[Status.CONFIRMED]} {good}, "
        f"{counts[Status.REFUTED]} refuted, {counts[Status.UNKNOWN]} unknown."
    )


def _entry(subject: "Subject", result: ProofResult) -> Json:
    entry: dict[str, Json] = {
        "name": subject.name,
        "rules": list(subject.rules),
        "status": result.status.value,
        "sentence": subject.sentence,
        "detail": result.detail or None,
    }
    if isinstance(subject, Exploration):
        return {**entry, "bounds": subject.bounds, "states": result.visited}
    if isinstance(subject, Theorem):
        entry |= {"cases": result.cases, "vacuous": result.vacuous}
        entry["bears_on"] = list(subject.bears_on)
    return {**entry, "paths": result.visited}
