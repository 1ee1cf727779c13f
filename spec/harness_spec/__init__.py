"""The contract of an agent harness: its rules, its decisions and its judges. No effects."""

from harness_spec._catalogue import FEATURES, PARTS, RULES, VERSION
from harness_spec._json import Json, JsonObject
from harness_spec._rule import Level, Rule

__all__ = ["FEATURES", "PARTS", "RULES", "VERSION", "Json", "JsonObject", "Level", "Rule"]
