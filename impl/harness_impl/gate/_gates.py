"""The built-in gates, and the shape of a user's own. None holds state, so chains can share them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Protocol

from harness_impl._hot import hot
from harness_impl.gate._ledger import Ledger
from harness_impl.gate._limits import texts, whole
from harness_impl.gate._patterns import finder as finder
from harness_spec.gate import BuiltIn, Call, is_spent, is_stale
from harness_spec.gate._values import strings_in

_is_spent, _is_stale = hot(is_spent), hot(is_stale)


class Gate(Protocol):
    """A gate of your own. It may stand anywhere in the chain.

    `check` is synchronous, and must not change `call.arguments`. If it raises, or returns anything
    but text or None, it has refused the call.
    """

    @property
    def name(self) -> str: ...

    def check(self, call: Call, ledger: Ledger, /) -> str | None:
        """The reason to deny the call, or None to allow it."""


@dataclass(frozen=True, slots=True)
class CustomGate:
    """A gate made of a name and a function."""

    name: str
    check: Callable[[Call, Ledger], str | None]


class Whitelist:
    """Denies every tool but these."""

    name = BuiltIn.WHITELIST.value

    def __init__(self, tools: Iterable[str]) -> None:
        self.tools = frozenset(texts("the allowed tools", tools))

    def check(self, call: Call, ledger: Ledger) -> str | None:
        return None if call.tool in self.tools else f"the tool {call.tool!r:.100} is not allowed"


class Regex:
    r"""Denies a call if a pattern is found in any of its strings, at any depth.

    Objects' keys are not searched. A pattern sees the argument as written: it does not resolve
    paths or parse a shell command.

    A pattern means what it means to `re.search`: `\b`, `\w`, `\d`, `\s` and `(?i)` know all of
    Unicode, and `$` also matches before a final newline. `\B` matches in an empty string, as in
    Python 3.14. RE2 runs it in linear time, so these raise ValueError, with the reason:

    - a lookaround, backreference, conditional or atomic group, or a possessive repeat;
    - a count over 1,000;
    - `\b` both with and without the flag `a`, or an inner `$` both with and without `m`. Make such
      a pattern two.

    A pattern in syntax that only RE2 has, such as `\pL` or `[[:digit:]]`, is read by RE2's rules
    throughout. If it also has `\b`, `\w`, `\d` or `\s`, which are ASCII there, a warning is logged.
    """

    name = BuiltIn.REGEX.value

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = texts("the patterns", patterns)
        self._finders = [(pattern, finder(pattern)) for pattern in self.patterns]

    def check(self, call: Call, ledger: Ledger) -> str | None:
        for text in strings_in(call.arguments):
            for pattern, found_in in self._finders:
                if found_in(text):  # the text stays out of the reason: it may be a secret
                    return f"an argument matches the forbidden pattern {pattern}"
        return None


class Recency:
    """Denies a call more than `window` turns after the last result, unless it is a refresher.

    An empty ledger passes. Without a refresher, a ledger that has gone stale refuses every later
    call.
    """

    name = BuiltIn.RECENCY.value

    def __init__(self, window: int, refreshers: Iterable[str] = ()) -> None:
        self.window = whole("the window", window)
        self.refreshers = frozenset(texts("the refreshers", refreshers))

    def check(self, call: Call, ledger: Ledger) -> str | None:
        if not _is_stale(call.turn, ledger.totals, self.window, call.tool in self.refreshers):
            return None
        advice = f"; call {' or '.join(sorted(self.refreshers))} first" if self.refreshers else ""
        return (
            f"the last result is from turn {ledger.latest_turn}, and turn {call.turn} is outside "
            f"the window of {self.window}{advice}"
        )


class Budget:
    """Denies every call once the ledger holds this many tokens."""

    name = BuiltIn.BUDGET.value

    def __init__(self, tokens: int) -> None:
        self.tokens = whole("the token budget", tokens)

    def check(self, call: Call, ledger: Ledger) -> str | None:
        if not _is_spent(ledger.tokens, self.tokens):
            return None
        return f"the token budget of {self.tokens} is spent"


class PerToolBudget:
    """Denies a tool once its own rows hold its share of tokens. Other tools pass.

    An output is not cut to the share.
    """

    name = BuiltIn.PER_TOOL.value

    def __init__(self, shares: Mapping[str, int]) -> None:
        tools = texts("the tools with a share", shares)
        self.shares = MappingProxyType({t: whole(f"the share of {t!r}", shares[t]) for t in tools})

    def check(self, call: Call, ledger: Ledger) -> str | None:
        share = self.shares.get(call.tool)
        if share is None or not _is_spent(ledger.tokens_of(call.tool), share):
            return None
        return f"the tool {call.tool!r} has used its share of {share} tokens"
