"""The gate port."""

from typing import TypeAlias

Adapter: TypeAlias = object
