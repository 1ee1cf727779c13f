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
class Expected:
    rule: Rule
    deny: bool | None  # None: either answer is legal
    why: str


@dataclass(frozen=True, slots=True)
class LedgerView:
    """A ledger, as far as the gates can tell."""

    books: Books = field(default_factory=Books)
    by_tool: Mapping[str, int] = field(default_factory=dict)  # only tools that have a share

    def plus(self, row: Row, setup: Setup) -> Self:
        by_tool = self.by_tool
        if row.tool in setup.shares:
            by_tool = {**by_tool, row.tool: by_tool.get(row.tool, 0) + row.tokens}
        return type(self)(book(self.books, Ending.SUCCEEDED, row.turn, row.tokens), by_tool)


def expectations(
    setup: Setup, call: Asked, ledgers: Sequence[LedgerView], search: Search
) -> Mapping[str, Expected]:
    """By gate, in order. `ledgers` are those that the chain may have seen; none if unknown."""
    return {
        BuiltIn.WHITELIST: _whitelist(setup, call),
        BuiltIn.REGEX: _regex(setup.patterns, call.arguments, search),
        BuiltIn.RECENCY: _agreed(rules.RECENCY, [_recency(setup, call, t) for t in ledgers]),
        BuiltIn.BUDGET: _agreed(rules.BUDGET, [_budget(setup, t) for t in ledgers]),
        BuiltIn.PER_TOOL: _agreed(rules.PER_TOOL_BUDGET, [_share(setup, call, t) for t in ledgers]),
    }


def _agreed(rule: Rule, views: Sequence[Expected]) -> Expected:
    return views[0] if len({view.deny for view in views}) == 1 else Expected(rule, None, "")


def _whitelist(setup: Setup, call: Asked) -> Expected:
    outside = setup.allowed is not None and call.tool not in setup.allowed
    return Expected(
        rules.WHITELIST, outside, f"{call.tool!r} is {'not ' * outside}in the allowed set"
    )


def _regex(patterns: Sequence[str], arguments: JsonObject, search: Search) -> Expected:
    if not patterns:
        return Expected(rules.REGEX, False, "there are no patterns")
    top = [value for value in arguments.values() if isinstance(value, str)]
    texts = list(strings_in(arguments))
    found = [pattern for pattern in patterns if any(search(pattern, text) for text in texts)]
    for pattern in found:
        if not _ANCHOR.search(pattern) and any(search(pattern, text) for text in top):
            return Expected(rules.REGEX, True, f"an argument matches {pattern}")
    if found:
        return Expected(rules.REGEX_PER_ARGUMENT, True, f"an argument matches {found[0]}")
    if any(
        search(pattern, text)
        for text in _joined_texts(arguments, top, texts)
        for pattern in patterns
    ):
        return Expected(rules.REGEX, None, "")
    return Expected(rules.REGEX, False, "no pattern matches")


def _joined_texts(arguments: JsonObject, top: Sequence[str], texts: Sequence[str]) -> Iterator[str]:
    """The texts that a gate searches if it runs the arguments together."""
    yield from arguments
    for parts in (top, texts, [str(value) for value in arguments.values()]):
        yield from (glue.join(parts) for glue in ("", " ", "\n"))
    yield json.dumps(arguments, default=str)


def _recency(setup: Setup, call: Asked, view: LedgerView) -> Expected:
    ledger = view.books.ledger
    if setup.window is None or not ledger.rows:
        why = "there is no window" if ledger.rows else "the ledger is empty"
        return Expected(rules.RECENCY, False, why)
    why = f"turn {call.turn}, latest row in turn {ledger.latest_turn}, window {setup.window}"
    stale = is_stale(call.turn, ledger, setup.window, False)
    if stale and not is_stale(call.turn, ledger, setup.window, call.tool in setup.refreshers):
        return Expected(rules.RECENCY_RECOVERS, False, f"{call.tool!r} is a refresher")
    return Expected(rules.RECENCY, stale, why)


def _budget(setup: Setup, view: LedgerView) -> Expected:
    if setup.budget is None:
        return Expected(rules.BUDGET, False, "there is no budget")
    used = view.books.ledger.tokens
    return Expected(
        rules.BUDGET, is_spent(used, setup.budget), f"{used} of {setup.budget} tokens used"
    )


def _share(setup: Setup, call: Asked, view: LedgerView) -> Expected:
    if call.tool not in setup.shares:
        return Expected(rules.PER_TOOL_BUDGET, False, f"{call.tool!r} has no share")
    used, share = view.by_tool.get(call.tool, 0), setup.shares[call.tool]
    why = f"{call.tool!r} has used {used} of its {share} tokens"
    return Expected(rules.PER_TOOL_BUDGET, is_spent(used, share), why)
