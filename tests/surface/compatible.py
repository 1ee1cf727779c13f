"""Whether the lines that `listing` gives today still honour the lines that were pinned."""

import inspect
import re
from inspect import Parameter

DEFINITION = re.compile(r"(def|async def|class|name) ([\w.]+)(\(.*\))?")
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
NAMED = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def broken(pinned, present):
    """The pinned lines on which a program can no longer rely."""
    now = {found[2]: found for found in map(DEFINITION.fullmatch, present) if found}

    def has_grown(line):
        old = DEFINITION.fullmatch(line)
        new = old and now.get(old[2])
        if not new or old[1] == "name":
            return bool(new)
        return old[1] == new[1] and accepts_the_same_calls(old[3], new[3])

    return {line for line in set(pinned) - set(present) if not has_grown(line)}


def accepts_the_same_calls(old, new):
    """Whether every call that fits one parameter list fits the other, and means the same."""
    before, after = _parameters(old), _parameters(new)
    matched = set()
    for position, was in enumerate(before):
        now = _counterpart(position, was, after)
        if now is None or (was.default is not Parameter.empty and now.default != was.default):
            return False
        matched.add(now.name)
    added = [one for one in after if one.name not in matched and one.kind not in VARIADIC]
    return all(one.default is not Parameter.empty for one in added)


def _counterpart(position, was, after):
    """The parameter that now receives what `was` did, however it was passed."""
    for index, now in enumerate(after):
        same_place = was.kind not in POSITIONAL or (index == position and now.kind in POSITIONAL)
        same_name = was.kind not in NAMED or (now.name == was.name and now.kind in NAMED)
        # A parameter that is put before *args would take the first of them.
        undisplaced = was.kind is not Parameter.VAR_POSITIONAL or index == position
        same_sort = was.kind not in VARIADIC or now.kind is was.kind
        if same_place and same_name and undisplaced and same_sort:
            return now
    return None


def _parameters(text):
    function = eval(f"lambda {text[1:-1]}: None", {"inf": float("inf")})
    return list(inspect.signature(function).parameters.values())
