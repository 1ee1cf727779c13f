"""What it takes for a theorem to be proved."""

from dataclasses import replace
from enum import Enum, IntEnum
from typing import NamedTuple

import pytest

from harnesscheck._core.claim import Status
from harnesscheck._core.theorem import Theorem, Unsplit, member, must
from harnesscheck._prove.induction import prove_theorem


class Door(Enum):
    OPEN, SHUT, BROKEN = 1, 2, 3


class Act(Enum):
    ENTER, LEAVE = 1, 2


class Floor(IntEnum):
    LOW, HIGH = 1, 7


class Room(NamedTuple):
    door: Door
    floor: Unsplit[Floor]
    inside: int
    most: int


def after(room, act):
    change = room.inside < room.most if act is Act.ENTER else -(room.inside > 0)
    return room._replace(inside=room.inside + change)


def invariant(room):
    yield "the door works", room.door is not Door.BROKEN
    yield "the room is not overfull", (room.inside >= 0) & (room.inside <= room.most)


SOUND = Theorem(
    "room",
    "It is never overfull.",
    (),
    Room,
    Act,
    lambda room: (room.door is Door.SHUT) & (room.inside == 0) & (room.most >= 0),
    invariant,
    lambda room, act: room.door is Door.OPEN or act is Act.LEAVE,
    after,
)


def test_a_sound_theorem_is_proved_and_its_vacuous_cases_are_counted():
    result = prove_theorem(SOUND)
    # Three starts, of which one is initial; six moves, of which three can arise.
    assert (result.status, result.cases, result.vacuous) == (Status.CONFIRMED, 9, 5)


def rarely(room, act):
    return room._replace(inside=-1) if room.inside == 2**70 else after(room, act)


def upstairs(room, act):
    must(member(Floor, room.floor) is Floor.LOW, "the room is low")
    return room


@pytest.mark.parametrize(
    ("change", "status", "detail"),
    [
        ({"initial": lambda room: room.inside == 0}, "refuted", "at the start it is false"),
        ({"after": rarely}, "refuted", f"inside={2**70}"),
        (
            {"after": upstairs},
            "refuted",
            "false that the room is low, for Room(door=Door.OPEN, floor=7",
        ),
        ({"initial": lambda room: (room.most < 0) & (room.most > 0)}, "unknown", "no world is"),
        ({"enabled": lambda room, act: act is Act.LEAVE}, "unknown", "enables Act.ENTER"),
        ({"enabled": lambda room, act: room.inside > room.most}, "unknown", "enables Act.ENTER"),
    ],
)
def test_a_false_or_vacuous_theorem_is_not_proved(change, status, detail):
    result = prove_theorem(replace(SOUND, **change))
    assert (result.status, detail in result.detail) == (status, True), result.detail


def test_an_invariant_that_branches_is_assumed_whole_and_not_by_one_of_its_branches():
    def branching(room):
        yield "it is one of two", room.inside == 0 or room.inside == 5

    for inside in (0, 5):

        def spoil(room, act, inside=inside):
            return room._replace(inside=1) if room.inside == inside else room

        assert prove_theorem(replace(SOUND, invariant=branching, after=spoil)).status == "refuted"


def test_a_theorem_that_runs_out_of_time_is_unknown():
    assert prove_theorem(SOUND, seconds=1e-6).status is Status.UNKNOWN
