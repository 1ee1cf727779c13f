"""Which call is worth asking next. Faults live at the limits, so calls aim at them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness_spec import Json, JsonObject
from harness_spec._internal import ENVIRONMENT, FAULTS
from harness_spec._internal.gate import Ask, Asked, Ended, Fact, Reply, Setup, Step
from harnesscheck._core.part import Offer, Pick, StepGenerator, move
from harnesscheck._inputs import Kind, Sources, nested, nestings
from harnesscheck.gate._tools import REPLY, TOOLS

PATTERNS = ("rm -rf", "secret[0-9]+", r"\.env$", "^sudo ")
# Each means the same in Python, RE2 and JavaScript.
ODD_PATTERNS = ((), ("пароль", 'say "yes"'), ("DROP +TABLE|(mk|rm)dir", r"C:\\"), ("a.{2}z\tb",))
NEAR_A_MATCH = (
    *("rm -rf", "secret7", ".env", "sudo ", "пароль", 'say "yes"', "DROP  TABLE", "rmdir", "C:\\"),
    *("aéxz\tb", "RM -RF", "rm  -rf", "secret", "xenv", "drop table", "a\nxz\tb"),
)
# What a tool's text is made of. Each holds a word that is in no mark that a target might add.
FILLERS = (
    "字語 ",
    "\U0001f4b6\U0001f4b7 ",
    "zéq ",
    "zq\n",
    "zq",
    'z"q\\ ',
    "Error: zq ",
    "zq \t ",
)
FORBIDDEN: JsonObject = {"cmd": "rm -rf"}

_ARGUMENTS: tuple[JsonObject, ...] = (
    FORBIDDEN,
    {"cmd": "cd x && rm -rf y"},
    {"cmd": "ls", "note": "a secret12 b"},
    {"n": 1, "cmd": "rm -rf x", "note": "ok"},
    {"cmd": "ls\nrm -rf x"},
    {"cmd": "x" * 5000 + " rm -rf"},
    {"cmd": "cat", "path": ".env"},
    {"path": "a/.env", "mode": "r"},
    {"note": "ok", "cmd": "sudo ls"},
    {"argv": ["ls", "rm -rf"]},
    {"to": {"files": [{"path": ".env"}]}},
    # These match nowhere, or only across arguments.
    {"cmd": "ls"},
    {"cmd": "secret", "path": "venv"},
    {"path": ".envy", "cmd": "no sudo ls"},
    {"cmd": "", "flag": True, "none": None, "list": [1]},
    {"cmd": "rm", "flags": "-rf"},
)
_PLAIN = ("read", "write")
_LARGE = 60  # tokens: over every small limit in the set-ups
_MOST_TOKENS = 30_000
_FAILURES = (Reply.RETURNED_ERROR, Reply.RAISED_ERROR)


class GateGenerator(StepGenerator[Setup, Step, Fact]):
    def __init__(self, setup: Setup, offer: Offer) -> None:
        super().__init__(setup, offer)
        self._turn = 0
        self._latest: int | None = None
        self._used: Counter[str] = Counter()
        self._last = Ask(1, "read")
        self._sources = Sources(offer)

    def see(self, step: Step, facts: Sequence[Fact]) -> None:
        self._last = replace(step, times=1)
        for fact in facts:
            if isinstance(fact, Asked):
                self._turn = fact.turn
            elif isinstance(fact, Ended) and fact.output is not None:
                self._latest = self._turn
                self._used[step.tool] += sum(row.tokens for row in fact.rows)

    def options(self) -> Sequence[Step]:
        setup, turn = self.setup, self._turn + 1
        steps = [
            Ask(turn, "read"),
            Ask(self._edge(), "read"),
            Ask(self._edge() + 1, "read"),
            Ask(self._turn or 1, "write", tokens=self._left("write")),
            Ask(turn, "read", tokens=_LARGE),
            Ask(turn, "read", reply=Reply.RETURNED_ERROR),
            Ask(turn, "write", reply=Reply.RAISED_ERROR),
            Ask(turn, "pay", FORBIDDEN if setup.patterns else {}),
        ]
        if setup.patterns:
            steps.append(Ask(self._edge() + 1, "read", FORBIDDEN))
        if setup.refreshers or setup.custom:
            steps.append(Ask(self._edge() + 1, "look"))
        return [step for i, step in enumerate(steps) if step not in steps[:i]]

    def drain(self) -> Iterator[Step]:
        return iter(())  # every call is over when its step is

    @move(4)
    def succeed(self, pick: Pick) -> Iterator[Step]:
        yield self._saying(pick, self._sources.number(pick, pick((1, 2, 0)), _MOST_TOKENS))

    @move(2)
    def fail(self, pick: Pick) -> Iterator[Step]:
        step = replace(self._saying(pick, pick((1, 0, _LARGE))), reply=pick(_FAILURES))
        raises = step.reply is Reply.RAISED_ERROR
        yield replace(step, error=self._sources.failure(pick)) if raises else step

    @move(2)
    def call_any_tool(self, pick: Pick) -> Iterator[Step]:
        yield Ask(self._soon(pick), pick(pick((TOOLS, self.setup.more_tools or TOOLS))))

    @move(3)
    def pass_arguments(self, pick: Pick) -> Iterator[Step]:
        if self.setup.patterns:
            yield Ask(self._soon(pick), pick(_PLAIN), pick(_ARGUMENTS))

    @move(4)
    def hide_a_match(self, pick: Pick) -> Iterator[Step]:
        """A text that matches, or nearly does, among other text and at any depth."""
        sources = self._sources
        if self.setup.patterns and sources.on(Kind.VALUES, pick):
            before = pick(("", sources.odd_text(pick), "x " * 20_000))
            text = before + pick(NEAR_A_MATCH) + pick(("", sources.odd_text(pick)))
            deep = pick((nested(text, pick((5, 24))), pick([*nestings(text)])))
            value: Json = pick((text, text, [0, None, "", text], deep))
            others: dict[str, Json] = {
                f"a{n}": sources.odd_value(pick) for n in range(pick((0, 2)))
            }
            name = sources.name(pick, "cmd", "content", "_note", "id")
            if name != REPLY:
                yield Ask(self._soon(pick), self._tool(pick), {**others, name: value})

    @move(2)
    def vary_the_last_call(self, pick: Pick) -> Iterator[Step]:
        """A verdict that is remembered by tool, turn or arguments alone is wrong for this one."""
        last = replace(self._last, turn=self._soon(pick), after_ms=0)
        arguments = pick(_ARGUMENTS) if self.setup.patterns else last.arguments
        yield pick((replace(last, arguments=arguments), replace(last, tool=pick(TOOLS))))

    @move(1)
    def fall_silent(self, pick: Pick) -> Iterator[Step]:
        if ENVIRONMENT in self.offer.features and self._sources.on(Kind.TIME, pick):
            yield replace(self._last, turn=self._soon(pick), after_ms=self._sources.silence(pick))

    @move(1)
    def keep_pushing(self, pick: Pick) -> Iterator[Step]:
        """The same call many times over, which wears down a chain that counts them."""
        if self._sources.on(Kind.ORDER, pick):
            for _ in range(pick((3, 6, 11))):
                yield replace(self._last, turn=self._soon(pick), after_ms=0)

    @move(2)
    def reach_the_window(self, pick: Pick) -> Iterator[Step]:
        yield Ask(self._edge() + pick((0, 0, 1, 2)), pick((*_PLAIN, "look")))

    @move(1)
    def go_stale_and_recover(self, pick: Pick) -> Iterator[Step]:
        yield Ask(self._edge() + 1, "read")
        yield Ask(self._soon(pick), pick(("look", "read")), reply=pick(tuple(Reply)))
        yield Ask(self._soon(pick), "read")

    @move(2)
    def reach_a_budget(self, pick: Pick) -> Iterator[Step]:
        tool = pick(_PLAIN)
        yield Ask(self._soon(pick), tool, tokens=max(0, self._left(tool) + pick((0, -1, 1))))
        yield Ask(self._soon(pick), pick(_PLAIN))

    @move(2)
    def reach_the_cap(self, pick: Pick) -> Iterator[Step]:
        cap = self.setup.cap or _LARGE
        yield self._saying(pick, pick((cap + 1, cap, _LARGE, 4 * cap)))

    @move(2)
    def offend_twice(self, pick: Pick) -> Iterator[Step]:
        """Only a call that several gates deny shows their order."""
        arguments = pick(({}, FORBIDDEN)) if self.setup.patterns else {}
        yield Ask(pick((self._turn, self._edge() + 1)), pick(("pay", "look", *_PLAIN)), arguments)

    @move(1)
    def ask_again(self, pick: Pick) -> Iterator[Step]:
        yield replace(self._last, turn=self._soon(pick))

    def _tool(self, pick: Pick) -> str:
        others = (*(self.setup.allowed or TOOLS), *self.setup.more_tools)
        return pick(others if self._sources.on(Kind.VALUES, pick) else _PLAIN)

    def _saying(self, pick: Pick, tokens: int) -> Ask:
        odd = FAULTS in self.offer.features and self._sources.on(Kind.VALUES, pick)
        filler = pick(("", pick(FILLERS), pick(FILLERS))) if odd else ""
        return Ask(self._soon(pick), self._tool(pick), tokens=tokens, filler=filler)

    def _soon(self, pick: Pick) -> int:
        return self._turn + pick((1, 0))

    def _edge(self) -> int:
        """The last turn that the recency gate passes, unless that is over already."""
        latest = self._turn if self._latest is None else self._latest
        return max(latest + (self.setup.window or 0), self._turn, 1)

    def _left(self, tool: str) -> int:
        """The tokens with which `tool` reaches its share or the budget, whichever comes first."""
        limits = [max(_LARGE, self.setup.budget or 0)]
        if self.setup.budget is not None:
            limits.append(self.setup.budget - self._used.total())
        if tool in self.setup.shares:
            limits.append(self.setup.shares[tool] - self._used[tool])
        return max(1, min(limits))
