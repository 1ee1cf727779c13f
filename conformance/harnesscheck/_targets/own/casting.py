"""Which of the user's examples plays each call of a scenario.

A step names one of the suite's tools, and a `ref`. The tool gives the kind of example, and the
`ref` counts round the examples of that kind, in the order of the set-up's tools. So the generator,
the bridge and the timeline agree without sharing any state.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from harness_spec._internal.agent import Call, Step, amount_of, parse, trace
from harnesscheck._targets.program.calls import CallKind, Example, tools_of
from harnesscheck.agent._fragments import whole
from harnesscheck.agent._kit import UNKNOWN

_REF = re.compile(r'"ref": ?(\d+)[,}]')
_UNDERSTUDIES = {
    "pay": (CallKind.UNSAFE, CallKind.GUARDED),
    "sweep": (CallKind.UNSAFE, CallKind.GUARDED),
    "read": (CallKind.IDEMPOTENT, CallKind.UNSAFE, CallKind.GUARDED),
    "refund": (CallKind.GUARDED,),
}


def ref_in(text: str) -> int:
    """Of arguments that may be cut off."""
    return int(found[1]) if (found := _REF.search(text)) else 0


def line_ups(examples: Sequence[Example]) -> list[tuple[trace.Tool, ...]]:
    """Orders of the tools, such that each comes first among those of its kind in one of them."""
    groups = ([e for e in examples if e.kind is kind] for kind in CallKind)
    kinds = [tools_of(group, False) for group in groups if group]
    return [
        tuple(tools[(n + turn) % len(tools)] for tools in kinds for n in range(len(tools)))
        for turn in range(max(map(len, kinds)))
    ]


@dataclass(frozen=True)
class Cast:
    examples: Sequence[Example]
    tools: Sequence[trace.Tool]

    def for_role(self, role: str, ref: int) -> Example | None:
        return next(filter(None, (self._pick(kind, ref) for kind in _UNDERSTUDIES[role])), None)

    def named(self, name: str, ref: int) -> Example | None:
        """For a call that has been cast."""
        kind = next((example.kind for example in self.examples if example.name == name), None)
        return self._pick(kind, ref) if kind and ref else None

    def _pick(self, kind: CallKind, ref: int) -> Example | None:
        pool = [e for t in self.tools for e in self.examples if (e.name, e.kind) == (t.name, kind)]
        return pool[(ref - 1) % len(pool)] if pool else None


class Casting:
    """Rewrites one scenario's steps. It leaves out a call for which no example is left, since an
    agent may rightly take the same arguments for the same payment."""

    def __init__(self, cast: Cast) -> None:
        self._cast = cast
        self._used: set[int] = set()

    def steps(self, step: Step) -> Iterator[Step]:
        match step:
            case trace.Reply(calls) if calls:
                named = zip(calls, self._names(calls), strict=True)
                if kept := tuple(replace(call, tool=name) for call, name in named if name):
                    yield trace.Reply(kept)
            case trace.Stream(pieces):
                indexes = list(dict.fromkeys(piece.index for piece in pieces))
                names = dict(zip(indexes, self._names(whole(pieces)), strict=True))
                if left := [index for index in indexes if names[index]]:
                    yield trace.Stream(
                        tuple(
                            replace(p, index=left.index(p.index), tool=p.tool and names[p.index])
                            for p in pieces
                            if p.index in left
                        )
                    )
            case _:
                yield step

    def _names(self, calls: Sequence[Call]) -> list[str]:
        """A call that is delivered twice in one reply is still one call."""
        names: dict[tuple[str, str, int], str] = {}
        keys = [(call.id, call.tool, ref_in(call.arguments)) for call in calls]
        for key, call in zip(keys, calls, strict=True):
            if key not in names:
                names[key] = self._name(call)
        return [names[key] for key in keys]

    def _name(self, call: Call) -> str:
        if call.tool not in _UNDERSTUDIES:
            return UNKNOWN
        ref, arguments = ref_in(call.arguments), parse(call.arguments)
        # What the user's tool would take for a wrong type or a missing argument is not known.
        if not ref or (arguments is not None and type(amount_of(arguments)) is not int):
            return ""
        example = self._cast.for_role(call.tool, ref)
        if example is None or example.ref in self._used:
            return ""
        self._used.add(example.ref)
        return example.name
