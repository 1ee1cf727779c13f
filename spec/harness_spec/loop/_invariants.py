"""The monitors of the loop invariants. They look at hooks, inputs and requests, not at states."""

from harness_spec._monitor import Breach, Monitor
from harness_spec.loop import _rules as rules
from harness_spec.loop._trace import Act, Fact, Gave, Hooked, Returned, Setup
from harness_spec.loop._values import Input, Reason, Topic


def monitors(setup: Setup) -> list[Monitor[Fact]]:
    return [AtMostOnce(), RunsOnlyIfAllowed()]


class AtMostOnce(Monitor[Fact]):
    rule = rules.AT_MOST_ONCE

    def __init__(self) -> None:
        self._requested: set[str] = set()
        self._open: set[str] = set()  # requested, and not yet answered
        self._input = Input.RUN

    def see(self, fact: Fact) -> Breach | None:
        breach = None
        match fact:
            case Gave():
                self._input = fact.input
                for result in fact.results:
                    if result.call in self._open and result.error == Reason.BUDGET_EXCEEDED:
                        self._requested.discard(result.call)
                    self._open.discard(result.call)
            case Returned(reason=Reason.TOOL_CALL):
                still_open = set(self._open) if self._input is Input.RESULT else set()
                for name in (call.name for call in fact.calls if call.name not in still_open):
                    self.exercised += 1
                    if name in self._requested:
                        breach = breach or Breach(f"{name} was requested a second time")
                    self._requested.add(name)
                    self._open.add(name)
        return breach


class RunsOnlyIfAllowed(Monitor[Fact]):
    rule = rules.RUNS_ONLY_IF_ALLOWED

    def __init__(self) -> None:
        self._aborted: set[str] = set()
        self._crashed: set[str] = set()  # until the hook is asked again
        self._in_review: set[str] = set()
        self._approved: dict[str, bool] = {}  # the latest decision on each call
        self._named: set[str] = set()  # by the latest pause for review

    def see(self, fact: Fact) -> Breach | None:
        match fact:
            case Hooked(topic=Topic.BEFORE_TOOL_CALL):
                self._hooked(fact)
            case Returned(reason=Reason.REVIEW):
                self._named = {call.name for call in fact.calls}
                self._in_review |= self._named & self._approved.keys()  # it asks once more
            case Gave(allow=bool(allow)):
                for name in (self._named & self._in_review) or set(self._in_review):
                    self._in_review.remove(name)
                    self._approved[name] = allow
            case Returned(reason=Reason.TOOL_CALL):
                return next(filter(None, (self._objection(call.name) for call in fact.calls)), None)
        return None

    def _hooked(self, fact: Hooked) -> None:
        self.exercised += fact.act in (Act.ABORT, Act.CRASH, Act.REVIEW)
        if fact.subscriber == 0:  # the one that crashes; that a later one ran is no second chance
            self._crashed.discard(fact.name)
        if fact.act is Act.ABORT:
            self._aborted.add(fact.name)
        elif fact.act is Act.CRASH:
            self._crashed.add(fact.name)
        elif fact.act is Act.REVIEW and not self._approved.get(fact.name):
            self._in_review.add(fact.name)

    def _objection(self, name: str) -> Breach | None:
        for applies, reason, rule in (
            (name in self._aborted, "a hook had aborted it", rules.ABORT_SKIPS_TOOL),
            (name in self._crashed, "its before_tool_call hook had raised", rules.CRASH_CONTAINED),
            (name in self._in_review, "nobody had approved it", rules.REVIEW_PAUSES),
            (self._approved.get(name) is False, "the caller had rejected it", rules.REVIEW_PAUSES),
        ):
            if applies:
                return Breach(f"{name} was requested although {reason}", rule.fix)
        return None
