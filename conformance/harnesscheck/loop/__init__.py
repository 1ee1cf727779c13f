"""The loop port."""

from typing import TypeAlias

Adapter: TypeAlias = object
