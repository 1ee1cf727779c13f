"""What has been released keeps working, and nothing becomes public by accident."""

import re

import pytest

from tests.surface import listing
from tests.surface.compatible import broken

PINNED = set(listing.PINNED.read_text().splitlines())
MODULES = sorted({*listing.public_modules(), *(p[7:] for p in PINNED if p.startswith("module "))})
PIN_IT = "if that is meant, run `python -m tests.surface.listing`"


def owner(line):
    """The module that a pinned line is about, or None."""
    found = re.match(r"(?:module|class|name|member|def|async def) ([\w.]+)", line)
    owners = (m for m in MODULES if found and f"{found[1]}.".startswith(f"{m}."))
    return max(owners, key=len, default=None)


@pytest.mark.parametrize("module", MODULES)
def test_a_module_exports_exactly_what_is_pinned(module):
    try:
        present = set(listing.names_of(module))
    except ModuleNotFoundError as error:
        if error.name.partition(".")[0] in listing.PACKAGES:
            raise
        pytest.skip(f"the extra that brings {error.name} is not installed")
    assert broken({line for line in PINNED if owner(line) == module}, present) == set(), "released"
    assert present - PINNED == set(), PIN_IT


def test_the_commands_flags_rules_and_features_are_exactly_those_pinned():
    present = {*listing.command_line(), *listing.catalogue()}
    assert {line for line in PINNED if owner(line) is None} - present == set(), "released"
    assert present - PINNED == set(), PIN_IT
