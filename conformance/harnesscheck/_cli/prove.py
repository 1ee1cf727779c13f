"""`harnesscheck prove`."""

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout

from harness_spec import VERSION, Json
from harnesscheck._cli.options import positive
from harnesscheck._core.claim import SECONDS, Claim, Result, Status
from harnesscheck._core.errors import UsageError
from harnesscheck._core.files import write_json
from harnesscheck._core.text import plural, printable
from harnesscheck._prove.against import agreement
from harnesscheck._prove.claims import all_claims
from harnesscheck._prove.explore import Exploration
from harnesscheck._prove.models import EXPLORATIONS
from harnesscheck._reporting.as_text import wrap

_SCOPE = "These are facts about pure decisions. `harnesscheck verify` tests the code around them."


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
        default=SECONDS,
        metavar="SECONDS",
        help=f"CPU time for one claim before it counts as unknown (default: {SECONDS:g})",
    )


def run(args: Namespace) -> int:
    prove = _solver()
    with redirect_stdout(sys.stderr):  # what the user's code prints is no part of the report
        claims = [agreement(text) for text in args.against] or all_claims()
    show = args.json != "-"
    proved: list[tuple[Claim, Result]] = []
    for claim in claims:
        with redirect_stdout(sys.stderr):
            proved.append((claim, prove(claim, args.timeout)))
        if show:
            _show(*proved[-1])
    explored: list[tuple[Exploration, Result]] = []
    for exploration in () if args.against else EXPLORATIONS:
        explored.append((exploration, exploration.run()))
        if show:
            _show(*explored[-1])
    if show:
        print(_count("claim", "confirmed over all paths", proved))
        if explored:
            print(_count("exploration", "held within their bounds", explored))
        print(_SCOPE)
    if args.json:
        claimed, visited = [_entry(*p) for p in proved], [_entry(*e) for e in explored]
        write_json(args.json, {"spec": VERSION, "claims": claimed, "explorations": visited})
    statuses = {result.status for _, result in (*proved, *explored)}
    return 1 if Status.REFUTED in statuses else 3 if Status.UNKNOWN in statuses else 0


def _solver() -> Callable[[Claim, float], Result]:
    try:
        from harnesscheck._prove.solver import prove
    except ModuleNotFoundError as error:
        raise UsageError(
            f"prove needs CrossHair, and there is no module {error.name}: install harnesscheck's "
            "'prove' extra, with `pip install '/path/to/clone[prove]'`"
        ) from None
    return prove


def _show(subject: Claim | Exploration, result: Result) -> None:
    bounded = isinstance(subject, Exploration)
    # "Confirmed" is kept for what holds without bounds.
    status = "explored" if bounded and result.status is Status.CONFIRMED else result.status
    cases = plural(result.cases, "state" if bounded else "path")
    lines = [f"{status:<10} {printable(subject.name)} ({cases})", *wrap(subject.sentence, "    ")]
    if isinstance(subject, Exploration):
        lines += wrap(subject.bounds, "    bounds  ")
    lines += wrap(", ".join(subject.rules), "    backs   ")
    lines += wrap(result.detail, "    found   ")
    print(*lines, sep="\n", flush=True)


def _count(noun: str, good: str, results: Sequence[tuple[object, Result]]) -> str:
    counts = Counter(result.status for _, result in results)
    return (
        f"{plural(len(results), noun)}: {counts[Status.CONFIRMED]} {good}, "
        f"{counts[Status.REFUTED]} refuted, {counts[Status.UNKNOWN]} unknown."
    )


def _entry(subject: Claim | Exploration, result: Result) -> Json:
    entry: dict[str, Json] = {
        "name": subject.name,
        "rules": list(subject.rules),
        "status": result.status.value,
        "sentence": subject.sentence,
        "detail": result.detail or None,
    }
    if isinstance(subject, Exploration):
        return {**entry, "bounds": subject.bounds, "states": result.cases}
    return {**entry, "paths": result.cases}
