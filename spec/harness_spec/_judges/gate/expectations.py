"""What each built-in gate is bound to say of a call, and by which rule."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self, TypeAlias

from harness_spec._json import JsonObject
from harness_spec._rule import Rule
from harness_spec.gate import _rules as rules
from harness_spec.gate._decisions import book, is_spent, is_stale
from harness_spec.gate._trace import Asked, Setup
from harness_spec.gate._values import Books, BuiltIn, Ending, Row, strings_in

Search: TypeAlias = Callable[[str, str], object]  # (pattern, text), truthy on a match

# Errs towards "anchored", which only moves a finding from the MUST to the SHOULD.
_ANCHOR = re.compile(r"[$^]|\\[AZzbB]")


@dataclass(frozen=True, slots=True)
class Duty:
    rule: Rule
    deny: bool | None  # None: either answer is legal
    why: str


@dataclass(frozen=True, slots=True)
class Tally:
    """A ledger, as far as the gates can tell."""

    books: Books = field(default_factory=Books)
    by_tool: Mapping[str, int] = field(default_factory=dict)  # only tools that have a share

    def plus(self, row: Row, setup: Setup) -> Self:
        by_tool = self.by_tool
        if row.tool in setup.shares:
            by_tool = {**by_tool, row.tool: by_tool.get(row.tool, 0) + row.tokens}
        return type(self)(book(self.books, Ending.SUCCEEDED, row.turn, row.tokens), by_tool)


def duties(
    setup: Setup, call: Asked, ledgers: Sequence[Tally], search: Search
) -> Mapping[str, Duty]:
    """By gate, in order. `ledgers` are those that the chain may have seen; none if unknown."""
    return {
        BuiltIn.WHITELIST: _whitelist(setup, call),
        BuiltIn.REGEX: _regex(setup.patterns, call.arguments, search),
        BuiltIn.RECENCY: _agreed(rules.RECENCY, [_recency(setup, call, t) for t in ledgers]),
        BuiltIn.BUDGET: _agreed(rules.BUDGET, [_budget(setup, t) for t in ledgers]),
        BuiltIn.PER_TOOL: _agreed(rules.PER_TOOL_BUDGET, [_share(setup, call, t) for t in ledgers]),
    }


def _agreed(rule: Rule, views: Sequence[Duty]) -> Duty:
    return views[0] if len({view.deny for view in views}) == 1 else Duty(rule, None, "")


def _whitelist(setup: Setup, call: Asked) -> Duty:
    outside = setup.allowed is not None and call.tool not in setup.allowed
    return Duty(rules.WHITELIST, outside, f"{call.tool!r} is {'not ' * outside}in the allowed set")


def _regex(patterns: Sequence[str], arguments: JsonObject, search: Search) -> Duty:
    if not patterns:
        return Duty(rules.REGEX, False, "there are no patterns")
    top = [value for value in arguments.values() if isinstance(value, str)]
    texts = list(strings_in(arguments))
    found = [pattern for pattern in patterns if any(search(pattern, text) for text in texts)]
    for pattern in found:
        if not _ANCHOR.search(pattern) and any(search(pattern, text) for text in top):
            return Duty(rules.REGEX, True, f"an argument matches {pattern}")
    if found:
        return Duty(rules.REGEX_PER_ARGUMENT, True, f"an argument matches {found[0]}")
    if any(
        search(pattern, text) for text in _blends(arguments, top, texts) for pattern in patterns
    ):
        return Duty(rules.REGEX, None, "")
    return Duty(rules.REGEX, False, "no pattern matches")


def _blends(arguments: JsonObject, top: Sequence[str], texts: Sequence[str]) -> Iterator[str]:
    """The texts that a gate searches if it runs the arguments together."""
    yield from arguments
    for parts in (top, texts, [str(value) for value in arguments.values()]):
        yield from (glue.join(parts) for glue in ("", " ", "\n"))
    yield json.dumps(arguments, default=str)


def _recency(setup: Setup, call: Asked, tally: Tally) -> Duty:
    ledger = tally.books.ledger
    if setup.window is None or not ledger.rows:
        why = "there is no window" if ledger.rows else "the ledger is empty"
        return Duty(rules.RECENCY, False, why)
    why = f"turn {call.turn}, latest row in turn {ledger.latest_turn}, window {setup.window}"
    stale = is_stale(call.turn, ledger, setup.window, False)
    if stale and not is_stale(call.turn, ledger, setup.window, call.tool in setup.refreshers):
        return Duty(rules.RECENCY_RECOVERS, False, f"{call.tool!r} is a refresher")
    return Duty(rules.RECENCY, stale, why)


def _budget(setup: Setup, tally: Tally) -> Duty:
    if setup.budget is None:
        return Duty(rules.BUDGET, False, "there is no budget")
    used = tally.books.ledger.tokens
    return Duty(rules.BUDGET, is_spent(used, setup.budget), f"{used} of {setup.budget} tokens used")


def _share(setup: Setup, call: Asked, tally: Tally) -> Duty:
    if call.tool not in setup.shares:
        return Duty(rules.PER_TOOL_BUDGET, False, f"{call.tool!r} has no share")
    used, share = tally.by_tool.get(call.tool, 0), setup.shares[call.tool]
    why = f"{call.tool!r} has used {used} of its {share} tokens"
    return Duty(rules.PER_TOOL_BUDGET, is_spent(used, share), why)
