"""Holds one conversation's spans against the rules."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise

from harness_spec._internal import agent
from harnesscheck._audit import histories
from harnesscheck._audit.results import InputPlace, Results
from harnesscheck._audit.traces.calls import ModelSpans, calls_of, may_rerun
from harnesscheck._audit.traces.collector import once_each
from harnesscheck._audit.traces.conventions import CANCELLED, IN_DOUBT, OK, TIMED_OUT, TOOL, Span

AT_MOST_ONCE = agent.rules.AT_MOST_ONCE.id


class TraceJudge:
    def __init__(self, files: Sequence[str], idempotent: Collection[str], found: Results) -> None:
        self._files, self._idempotent, self._found = files, idempotent, found

    def conversation(self, spans: Sequence[Span]) -> None:
        by_tool: defaultdict[str, list[Span]] = defaultdict(list)
        asked: list[Span] = []
        for span in spans:
            (by_tool[span.tool] if span.role == TOOL else asked).append(span)
        self._found.counts["conversation"] += 1
        self._histories(asked, has_runs=bool(by_tool))
        requests = None
        cut_off = {c[1:3]: span for span in asked if span.cut_off for c in span.replied or ()}
        for tool, recorded in sorted(by_tool.items()):
            runs = once_each(recorded) if len(recorded) > 1 else recorded
            self._found.counts["tool run"] += len(runs)
            if tool in self._idempotent:
                continue
            if cut_off:
                self._resumed(runs, asked, cut_off)
            unclear = 0
            if len(runs) > 1:
                requests = requests or ModelSpans(asked)
                calls, unclear = calls_of(runs, requests)
                self._repeats(calls)
                self._reissues(calls)
            self._found.checked[AT_MOST_ONCE] += len(runs) - unclear
            self._found.gaps["run"] += unclear

    def _histories(self, asked: list[Span], has_runs: bool) -> None:
        """Every later request repeats a history's faults, so each is named at the first."""
        found, said, calls = self._found, set(), 0
        for span in sorted(asked, key=lambda span: (span.start, len(span.shown or ()), span.id)):
            if span.shown is None:
                found.gaps["request"] += 1
                continue
            calls = max(calls, len(span.shown))
            for rule, text in span.faults:
                if text not in said:
                    found.violations.add(self._place(span), f"in this request, {text}", rule)
                    said.add(text)
            for text in () if has_runs else span.suspects:  # the runs tell more
                if text not in said:
                    found.suspects.add(self._place(span), text)
                    said.add(text)
        found.checked[histories.ONE_RESULT] += calls
        found.checked[histories.RESULTS_FOLLOW] += calls

    def _repeats(self, calls: Sequence[Sequence[Span]]) -> None:
        for runs in calls:
            if len(runs) < 2:
                continue
            first = runs[0]
            what = f"the call {first.call:.60} to {first.tool:.60} {first.arguments}".rstrip()
            if pair := next(_repeated(runs), None):
                before, again = pair
                how = "succeeded" if before.ending == OK else f"ended in {before.error!r}"
                text = f"{what} ran {len(runs)} times: again after span {before.id} {how}"
                self._found.violations.add(self._place(again), text, AT_MOST_ONCE)
            else:
                text = (
                    f"{what} ran again after span {first.id} {_failed(first)}; "
                    "that is safe only if the failed run had no effect"
                )
                self._found.suspects.add(self._place(runs[1]), text)

    def _reissues(self, calls: Sequence[Sequence[Span]]) -> None:
        doubts: dict[str, Span] = {}  # by arguments
        for runs in calls:
            first = runs[0]
            if (doubt := doubts.get(first.arguments)) and doubt.end <= first.start:
                why = f"span {doubt.id} {_failed(doubts.pop(first.arguments))}"
                text = histories.issued_again(first.tool, first.arguments, why)
                self._found.suspects.add(self._place(first), text)
            if first.arguments and runs[-1].ending in (CANCELLED, TIMED_OUT, IN_DOUBT):
                doubts[first.arguments] = runs[-1]

    def _resumed(
        self, runs: Sequence[Span], asked: Sequence[Span], cut_off: Mapping[tuple[str, str], Span]
    ) -> None:
        """A run that is killed leaves no span, so all that shows is a call that outlived a kill."""
        recorded = Counter(run.call for run in runs)
        issued = Counter(call[1:3] for span in asked for call in span.replied or ())
        for run in runs:
            call = run.tool, run.call
            request = cut_off.get(call)
            if request and not run.cut_off and recorded[run.call] == issued[call] == 1:
                text = (
                    f"the call {run.call:.60} to {run.tool:.60} may have run before: trace "
                    f"{request.trace} issued it, and breaks off as after a kill or a cancel"
                )
                self._found.suspects.add(self._place(run), text)

    def _place(self, span: Span) -> InputPlace:
        return InputPlace(self._files[span.file], span.line, span.conversation, span.trace, span.id)


def _repeated(runs: Sequence[Span]) -> Iterator[tuple[Span, Span]]:
    """Each run of one call that the invariant's monitor objects to, with the run before it."""
    monitor = agent.AtMostOnce(idempotent=())
    monitor.see(agent.AttemptStarted(0, 1, runs[0].tool, {"ref": 1}))
    for number, (before, run) in enumerate(pairwise(runs), 1):
        outcome = agent.Outcome.OK if before.ending == OK else agent.Outcome.TIMEOUT
        outcome = agent.Outcome.TRANSIENT if may_rerun(before, run) else outcome
        monitor.see(agent.AttemptEnded(0, number, outcome))
        if monitor.see(agent.AttemptStarted(0, number + 1, run.tool, {"ref": 1})):
            yield before, run


def _failed(run: Span) -> str:
    return f"ended in {run.error!r}" if run.error else "ended without a result"
