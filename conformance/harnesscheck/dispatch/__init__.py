"""The dispatch port."""

from typing import TypeAlias

Adapter: TypeAlias = object
