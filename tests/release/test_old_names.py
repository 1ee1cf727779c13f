"""Every name, signature, rule and flag that the release pinned still accepts the same calls."""

import re
from collections import defaultdict

import pytest

from tests.release.support import cli
from tests.surface import listing
from tests.surface.compatible import broken

pytestmark = pytest.mark.release


@pytest.fixture
def pinned(release):
    return (release / "tests/surface/pinned.txt").read_text("utf-8").splitlines()


def test_the_names_signatures_rules_and_features(pinned):
    modules = [line.split()[1] for line in pinned if line.startswith("module ")]
    present = {*listing.catalogue(), *(line for one in modules for line in listing.names_of(one))}
    names = [line for line in pinned if not line.startswith(("command ", "flag "))]
    assert broken(names, present) == set()


def test_the_commands_and_flags(pinned):
    commands = {line.removeprefix("command ") for line in pinned if line.startswith("command ")}
    flags = defaultdict(list)
    for line in pinned:
        if found := re.fullmatch(r"flag (.+?) (--[\w-]+|[A-Z]+)(?: (\S+))?", line):
            flags[found[1]].append(found.groups()[1:])
    assert sum(map(len, flags.values())) == sum(line.startswith("flag ") for line in pinned)
    for command in sorted(commands):
        # The parser refuses a choice that is gone before it comes to --help.
        choices = [f"{flag}={choice}" for flag, choice in flags[command] if choice]
        done = cli(*command.split()[1:], *choices, "--help")
        assert done.returncode == 0, done.stderr
        offered = set(re.findall(r"[\w-]+", done.stdout))
        assert {flag for flag, _ in flags[command]} - offered == set(), command
