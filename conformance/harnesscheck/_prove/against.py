"""The claim that a user's own function decides as one of the spec's does."""

import inspect
import os
from pathlib import Path

from harnesscheck._core.claim import Broken, Claim, assume
from harnesscheck._core.errors import AdapterError, UsageError
from harnesscheck._core.text import did_you_mean
from harnesscheck._prove.claims import meets_contract
from harnesscheck._prove.decisions import NOT_PROVED, Function, SpecDecision, decisions
from harnesscheck._prove.domain import spell
from harnesscheck._targets.loader import _import_file, _import_module

_FORM = "give DECISION=package.module:function or DECISION=path/file.py:function"


def agreement(text: str) -> Claim:
    name, _, location = (word.strip() for word in text.partition("="))
    where, _, attribute = location.rpartition(":")
    if not (name and where and attribute):
        raise UsageError(f"cannot read --against {text!r}; {_FORM}")
    decision = _decision(name)
    theirs = _positional(_load(where, attribute), decision, location)

    def holds(*arguments: object) -> bool:
        assume(decision.admits(arguments))
        wanted = decision.body(*arguments)
        # Real booleans, so that `flag is True` and the like mean what they do in Python.
        plain = [bool(a) if isinstance(a, bool) else a for a in arguments]
        try:
            given = theirs(*plain)
        except SystemExit:  # or its status would pass for this command's
            raise Broken("yours exits the process") from None
        if bool(given) == wanted if decision.returns is bool else given == wanted:
            return True
        raise Broken(f"yours gives {spell(given)} and the spec's {spell(wanted)}")

    return Claim(
        f"{location}-agrees-with-{decision.name}",
        f"Within the precondition of {signature_of(decision)}, the two give the same answer.",
        meets_contract(decision).rules,
        decision.parameters,
        holds,
    )


def signature_of(decision: SpecDecision) -> str:
    return f"{decision.name}({', '.join(decision.parameters)})"


def _decision(name: str) -> SpecDecision:
    known = decisions()
    matches = [full for full in (*known, *NOT_PROVED) if name in (full, full.partition(".")[2])]
    if len(matches) != 1:
        hint = did_you_mean(name, known)
        raise UsageError(f"unknown decision {name!r}{hint}; there are {', '.join(known)}")
    if matches[0] in NOT_PROVED:
        raise UsageError(f"nothing can be held against {matches[0]}. {NOT_PROVED[matches[0]]}")
    return known[matches[0]]


def _load(where: str, attribute: str) -> Function:
    is_file = where.endswith(".py") or "/" in where or os.sep in where
    try:
        found: object = _import_file(Path(where)) if is_file else _import_module(where)
    except AdapterError as error:  # there is no adapter here to blame
        raise UsageError(str(error)) from error.__cause__
    for name in attribute.split("."):
        if not hasattr(found, name):
            raise UsageError(f"{where} has no {attribute!r}{did_you_mean(name, dir(found))}")
        found = getattr(found, name)
    if not callable(found) or inspect.isclass(found):
        raise UsageError(f"{where}:{attribute} is a {type(found).__name__}, not a function")
    lazy = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if any(test(found) for test in lazy):
        raise UsageError(f"{where}:{attribute} must be a plain function: not async, no generator")
    return found


def _positional(function: Function, decision: SpecDecision, location: str) -> Function:
    """Arguments go by name if the function has the spec's names, and otherwise by position."""
    names = tuple(decision.parameters)
    try:
        signature = inspect.signature(function)
        if set(names) <= set(signature.parameters) and not _positional_only(signature):
            signature.bind(**dict.fromkeys(names))
            return lambda *values: function(**dict(zip(names, values, strict=True)))
        signature.bind(*names)
    except (TypeError, ValueError) as error:
        wanted = signature_of(decision)
        raise UsageError(f"{location} cannot be called as {wanted} is: {error}") from None
    for own, name in zip(signature.parameters, names, strict=False):
        if own != name and own in names:
            raise UsageError(
                f"{location} has {own!r} where {signature_of(decision)} has {name!r}: "
                "use the spec's order, or all of its names"
            )
    return function


def _positional_only(signature: inspect.Signature) -> bool:
    return any(p.kind is p.POSITIONAL_ONLY for p in signature.parameters.values())
