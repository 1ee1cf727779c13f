"""The agent port."""

from typing import TypeAlias

Adapter: TypeAlias = object
