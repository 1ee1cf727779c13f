"""Where a scenario stands, by its facts alone: what waits for a step, in each conversation."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness_spec._internal.agent import Call, Fact, Start, Step, Stop, parse, ref_of, trace


@dataclass(slots=True)
class Progress:
    """One conversation."""

    callers: int = 0
    requests: int = 0  # that wait for a reply
    delegates: int = 0  # the same, of a sub-agent
    streaming: bool = False  # a reply has begun
    unfinished: bool = False
    overlapped: bool = False
    running: dict[int, int] = field(default_factory=dict)  # each attempt's ref
    reviews: list[int] = field(default_factory=list)
    guards: list[int] = field(default_factory=list)
    made: list[Call] = field(default_factory=list)
    refs: int = 0  # no call has had a higher one

    def take(self, step: Step, facts: Sequence[Fact]) -> None:
        """A step uses up what it answers, even if the agent had withdrawn that."""
        match step:
            case trace.Reply() | trace.FailRequest() if not self.streaming:
                self.requests = max(self.requests - 1, 0)
            case trace.EndStream() if facts or self.streaming:
                self.requests, self.streaming = max(self.requests - 1, 0), False
            case trace.DelegateReply():
                self.delegates = max(self.delegates - 1, 0)
            case trace.Decide(ref) if ref in self.reviews:
                self.reviews.remove(ref)
            case trace.AnswerGuard(ref) if ref in self.guards:
                self.guards.remove(ref)

    def see(self, fact: Fact) -> None:
        match fact:
            case trace.RunStarted() | trace.Rebuilt():
                self.callers = int(isinstance(fact, trace.RunStarted))
                self.requests, self.delegates, self.reviews = 0, 0, []
                self.unfinished |= bool(self.callers)
                self.streaming = self.overlapped = False
                if isinstance(fact, trace.Rebuilt) or fact.by is Start.RESTART:
                    self.running, self.guards = {}, []
            case trace.SecondCallerStarted():
                self.callers, self.overlapped = 2, True
            case trace.OneCallerReturned() | trace.RunEnded():
                self.callers -= 1
            case trace.ModelAsked():
                self.requests, self.streaming = self.requests * self.overlapped + 1, False
            case trace.ModelReplied(calls=calls):
                self.unfinished = bool(calls)
                self.made += calls
                self._count(calls)
            case trace.ModelStreamed(fragments=fragments):
                self.streaming = True
                self.refs += sum(bool(fragment.tool) for fragment in fragments)
            case trace.StreamEnded(stop=stop):
                self.unfinished |= stop is not Stop.DONE
            case trace.DelegateAsked():
                self.delegates += 1
            case trace.DelegateReplied(calls=calls):
                self._count(calls)
            case trace.ReviewAsked(ref=ref):
                self.reviews.append(ref)
            case trace.GuardAsked(ref=ref):
                self.guards.append(ref)
            case trace.AttemptStarted(attempt=attempt, arguments=arguments):
                self.running[attempt] = ref_of(arguments)
                self.refs = max(self.refs, self.running[attempt])
            case trace.AttemptEnded(attempt=attempt):
                self.running.pop(attempt, None)

    def _count(self, calls: Sequence[Call]) -> None:
        self.refs = max((self.refs + len(calls), *(ref_of(parse(c.arguments)) for c in calls)))


class Conversations:
    def __init__(self) -> None:
        self.all = {0: Progress()}
        self.addressed = self._speaking = 0

    @property
    def now(self) -> Progress:
        return self.all[self.addressed]

    def see(self, step: Step, facts: Sequence[Fact]) -> None:
        self.now.take(step, facts)
        if isinstance(step, trace.Switch) and step.conversation in self.all:
            self.addressed = step.conversation
        for fact in facts:
            if not isinstance(fact, trace.InConversation):
                self.all[self._speaking].see(fact)
                continue
            self._speaking = fact.conversation
            if self._speaking not in self.all:
                self.all[self._speaking], self.addressed = Progress(), self._speaking
