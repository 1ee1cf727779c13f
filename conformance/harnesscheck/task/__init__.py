"""The task port."""

from typing import TypeAlias

Adapter: TypeAlias = object
