"""What a scenario of any part may say of the errors that it raises and of its surroundings."""

from dataclasses import dataclass
from enum import StrEnum

FAULTS, ENVIRONMENT = "faults", "environment"
EXTENDED = "extended-steps"  # the agent part's own, which a Python target also has unasked
MAX_TIMES = 100_000  # the most calls that one step may stand for

# These are not declared. A target has them when the suite plays its world in the same process.
FEATURES = {
    FAULTS: "the suite chooses what its fakes return and raise; every target that is imported has "
    "it, and none behind `--cmd`",
    ENVIRONMENT: "the suite moves the wall clock and runs a second instance; every target that is "
    "imported and on the virtual clock has it",
}


class Chain(StrEnum):
    """How an exception is tied to a second one.

    The second is the target's transient error, or a refused connection if the first is transient.
    """

    ALONE = "alone"
    CAUSE = "cause"  # raise first from second
    CONTEXT = "context"  # the first is raised while the second is being handled
    GROUP = "group"  # an ExceptionGroup of the two


@dataclass(frozen=True, slots=True)
class Failure:
    """An exception to raise: its class as "module.Name", and its message, if it has one.

    Where the error is to be transient, `name` is that of a new subclass, or empty for none.
    """

    name: str = ""
    message: str | None = None
    chain: Chain = Chain.ALONE


@dataclass(frozen=True, slots=True)
class Environment:
    """Before each step the wall clock steps by `clock_step_ms`, and the monotonic clock does not.

    With `neighbour`, a second instance with other settings is at work in the same process.
    """

    clock_step_ms: int = 0
    neighbour: bool = False


PLAIN = Environment()
