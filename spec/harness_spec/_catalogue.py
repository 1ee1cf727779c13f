"""Every rule and feature of the five parts."""

from collections.abc import Mapping
from types import MappingProxyType

from harness_spec._rule import Rule
from harness_spec.agent import _rules as agent
from harness_spec.dispatch import _rules as dispatch
from harness_spec.gate import _rules as gate
from harness_spec.loop import _rules as loop
from harness_spec.task import _rules as task

VERSIONS = ("1.0", "1.1")
VERSION = VERSIONS[-1]

_PARTS = {"dispatch": dispatch, "gate": gate, "loop": loop, "task": task, "agent": agent}

PARTS = tuple(_PARTS)
RULES: Mapping[str, Rule] = MappingProxyType(
    {rule.id: rule for part in _PARTS.values() for rule in part.RULES}
)
FEATURES: Mapping[str, Mapping[str, str]] = MappingProxyType(
    {name: part.FEATURES for name, part in _PARTS.items()}
)
TERMS: Mapping[str, str] = MappingProxyType({name: part.TERMS for name, part in _PARTS.items()})
