"""Judges `loop.hook-order`.

A fault in the loop's progress shows in its hooks first. So complaints wait for the next return,
and are dropped if that shows the real fault.
"""

from collections import Counter

from harness_spec._judges.loop.monitor import Monitor
from harness_spec.loop import _rules as rules
from harness_spec.loop._trace import Act, Hooked
from harness_spec.loop._values import Topic

_BEFORE = (Topic.BEFORE_PLAN, Topic.BEFORE_STEP, Topic.BEFORE_TOOL_CALL)
_AFTER = (Topic.AFTER_PLAN, Topic.AFTER_STEP, Topic.AFTER_TOOL_CALL)


class HookOrder:
    def __init__(self, monitor: Monitor, subscribers: int) -> None:
        self.fired: Counter[Topic] = Counter()  # since the last return
        self.watching = subscribers > 0
        self._monitor, self._subscribers = monitor, subscribers
        self._off = not self.watching
        self._complaint: tuple[int, str] | None = None
        self._returns = 0
        self._announced: dict[tuple[Topic, str], int] = {}  # before_ hooks, by when they fired
        self._expected: dict[
            tuple[Topic, str], bool
        ] = {}  # after_ hooks, by whether they must fire
        self._second: dict[Topic, bool] = {}  # likewise, the second subscribers
        self._held: set[tuple[Topic, str]] = set()  # second subscribers that a review has put off

    @property
    def reliable(self) -> bool:
        """Whether a hook's silence proves anything: it does not once one has failed to fire."""
        return self.watching and self._complaint is None

    def _require(self, holds: bool, message: str) -> None:
        if not holds and not self._off and self._complaint is None:
            self._complaint = self._monitor.at, message

    def see(self, fact: Hooked) -> None:
        topic, key = fact.topic, (fact.topic, fact.name)
        held = key in self._held
        self._held.discard(key)
        if fact.subscriber > 0:
            in_turn = held or topic in self._second
            self._require(in_turn, f"the second {topic} subscriber fired out of turn")
            self._second.pop(topic, None)
            if fact.act is Act.REVIEW:
                self._held.add(key)
            return
        self.fired[topic] += 1
        if self._off:
            return
        self._require(not self._second.get(topic), f"the second {topic} subscriber was left out")
        if self._subscribers > 1:
            self._second[topic] = fact.act in (Act.NOTHING, Act.EDIT)
            if fact.act is Act.REVIEW:
                self._held.add(key)
        if topic in _BEFORE:
            self._require(self._announced.get(key) != self._returns, f"{_say(key)} fired twice")
            self._announced[key] = self._returns
        elif topic in _AFTER:
            self._require(key in self._expected, f"{_say(key)} fired twice, or too early")
            self._expected.pop(key, None)

    def began(self, before: Topic, name: str = "") -> None:
        key = (before, name)
        self._require(key in self._announced, f"{_say(key)} did not fire first")
        self._announced.pop(key, None)

    def expect(self, after: Topic, name: str = "", *, required: bool) -> None:
        if not self._off:
            self._expected[after, name] = required

    def excuse(self, after: Topic, name: str) -> None:
        if (after, name) in self._expected:
            self._expected[after, name] = False

    def moved_on(self) -> None:
        """The loop has moved on, so what was expected must have fired."""
        for key, required in self._expected.items():
            self._require(not required, f"{_say(key)} did not fire")
        self._expected.clear()

    def once(self, topic: Topic, *, required: bool, allowed: bool = True) -> None:
        count = self.fired[topic]
        self._require(required <= count <= allowed, f"{topic} fired {count} times")

    def give_up(self) -> None:
        """After a crash, which hooks fire again or not at all is the loop's own affair."""
        self._off = True

    def rest(self) -> None:
        for topic, required in self._second.items():
            self._require(not required, f"the second {topic} subscriber was left out")
        if not self._off:
            fact, message = self._complaint or (None, "")
            self._off = not self._monitor.check(rules.HOOK_ORDER, fact is None, message, fact)
        self._returns += 1
        self._second.clear()
        self.fired.clear()


def _say(key: tuple[Topic, str]) -> str:
    topic, name = key
    return f"{topic} for {name}" if name else topic
