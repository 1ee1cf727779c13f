"""What the pipeline needs to know of a part. Search, shrinking and reports know nothing else.

    Scenario(setup, steps) -> World + target -> facts -> judge -> findings

Set-ups, steps and facts are frozen dataclasses of the spec that its codec turns into
JSON, so a world can as well sit behind a pipe.
"""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, Literal, Protocol, TypeAlias, TypeVar, cast

from harness_spec import Rule
from harness_spec._internal import Judgement, Monitor
from harnesscheck._core.own_code import OwnCode

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Setup = TypeVar("Setup")
Step = TypeVar("Step")
Fact = TypeVar("Fact")
_Step_contra = TypeVar("_Step_contra", contravariant=True)
_Fact_co = TypeVar("_Fact_co", covariant=True)
_Fact_contra = TypeVar("_Fact_contra", contravariant=True)
_T = TypeVar("_T")

Effort: TypeAlias = Literal["quick", "normal", "deep"]


class Variant(Protocol):
    """For a target that cannot be set up anew for each scenario, such as an unmodified program."""

    @property
    def unsupported(self) -> Mapping[str, str]:
        """By rule id, why this target cannot show it."""

    @property
    def gaps(self) -> Sequence[str]:
        """What else a run cannot speak for, each with what the user can do about it."""

    def adapt(self, part: "SomePart") -> "SomePart":
        """The part with a search that suits this target. Its steps, facts and judge stay."""


@dataclass(frozen=True, slots=True)
class Dictionary:
    """What a Python target's own source mentions, each in order. Inputs are drawn from it."""

    numbers: tuple[int, ...] = ()
    words: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()  # exception classes, as "module.Name"


@dataclass(frozen=True, slots=True)
class Offer:
    """What a target says of itself, for one part."""

    features: frozenset[str] = frozenset()
    real_clock: bool = False
    variant: Variant | None = None
    dictionary: Dictionary = field(default=Dictionary(), repr=False)
    own_code: OwnCode | None = field(default=None, repr=False)  # of a Python target
    # What only this way of reaching the target cannot show: rules, each with the reason, and more.
    unsupported: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    gaps: tuple[str, ...] = field(default=(), repr=False)
    # Features that release 1.0 declared on its behalf, and so wrote into its baseline.
    once_assumed: frozenset[str] = field(default=frozenset(), repr=False)


@dataclass(frozen=True, slots=True)
class Binding:
    """One part of a `Target`, as that part's world gets it."""

    adapter: object  # of the type that the part's port names
    features: frozenset[str]
    clock: str
    transient: type[Exception]
    also_transient: tuple[type[Exception], ...] = ()
    may_have_committed: tuple[type[Exception], ...] = ()


@dataclass(frozen=True, slots=True)
class Scenario(Generic[Setup, Step]):
    setup: Setup
    steps: tuple[Step, ...]


Play: TypeAlias = Callable[[Scenario[Setup, Step]], Sequence[Fact]]


class World(Protocol[_Step_contra, _Fact_co]):
    """A fresh target among the suite's handlers and clock. It acts and records; it never judges.

    A step that makes no sense now does nothing, since shrinking deletes steps blindly.
    """

    def step(self, step: _Step_contra, /) -> Sequence[_Fact_co]: ...

    def close(self) -> None:
        """May be called more than once."""


Fresh: TypeAlias = Callable[[Setup], World[Step, Fact]]


class Validator(Protocol[_Step_contra, _Fact_contra]):
    def see(self, step: _Step_contra, facts: Sequence[_Fact_contra]) -> None: ...


class Pick(Protocol):
    """A source of choices: a seeded generator, or Hypothesis. List the simplest option first."""

    def __call__(self, options: Sequence[_T], /) -> _T: ...


def move(weight: int) -> Callable[[_T], _T]:
    """Mark a method `(self, pick) -> Iterator[Step]` as a move, `weight` times as likely.

    Each step that it yields is run and seen before it goes on. It may yield none.
    """

    def mark(method: _T) -> _T:
        vars(method)["weight"] = weight
        return method

    return mark


class StepGenerator(ABC, Generic[Setup, Step, Fact]):
    """Follows one run by its facts alone, and knows which steps are worth taking next."""

    def __init__(self, setup: Setup, offer: Offer) -> None:
        self.setup = setup
        self.offer = offer

    @abstractmethod
    def see(self, step: Step, facts: Sequence[Fact]) -> None: ...

    @abstractmethod
    def options(self) -> Sequence[Step]:
        """The small alphabet of next steps that enumeration goes through."""

    @abstractmethod
    def drain(self) -> Iterator[Step]:
        """Steps that wind the run down, so that hangs and late effects show. Always finite."""

    def expand(self, step: Step) -> Iterator[Step]:
        """The steps that a world is given for this one. Each is run and seen before the next.

        A thousand calls can so be one step, which is short to save and quick to shrink.
        """
        yield step

    @classmethod
    def moves(cls) -> Mapping[str, int]:
        """Each move's weight. Random walks take the moves; so does the machine."""
        members = ((name, getattr(cls, name)) for name in dir(cls))
        return {name: member.weight for name, member in members if hasattr(member, "weight")}


@dataclass(frozen=True, slots=True)
class Plan:
    """How much searching an effort buys."""

    depth: int  # every schedule of up to this many steps, from each of the part's set-ups
    walks: int  # seeded random walks
    examples: int  # runs of the Hypothesis machine
    moves: int  # the most moves in a walk or a run
    fixed_units: int = 1  # the fixed cases are dealt out to this many, to run side by side
    early_walks: int = 0  # where schedules are many: so many walks go before the longer ones
    scale: int = 0  # how many entries the scenarios at scale put into each store
    interrupted: bool = False  # whether to run the part's interrupted scenarios


RESTARTED = "killed, resumed"  # the one phase that ends the bar of every other lane


@dataclass(frozen=True, slots=True)
class Line:
    """One fact in words. Text from the target may stand in it raw: reports escape it."""

    fact: int
    text: str
    at_ms: int | None = None
    lane: str = ""  # whose row of a timeline it belongs to, such as "call #2"
    phase: str = ""  # what that lane does from here on, such as "queued"; "" ends its bar


@dataclass(frozen=True, slots=True)
class Timeline:
    premise: str  # the settings that matter, such as "concurrency=1"
    lines: tuple[Line, ...]


@dataclass(frozen=True, slots=True)
class Doubt:
    """What a failed control says of a rule. It is a hint if the rule is violated, and otherwise
    the reason why the rule cannot be said to hold."""

    reason: str


@dataclass(frozen=True, kw_only=True)
class Part(Generic[Setup, Step, Fact]):
    name: str
    setup_shape: object  # the three types, for the codec
    step_shape: object
    fact_shape: object

    # Raises AdapterError if the adapter cannot build its target. The number seeds `random`.
    world: Callable[[Binding, Setup, int], World[Step, Fact]]
    validator: Callable[[Setup, Offer], Validator[Step, Fact]]  # for facts that came by wire
    judge: Callable[[Setup, frozenset[str], Sequence[Fact]], Judgement]
    invariants: Callable[[Setup], Sequence[Monitor[Fact]]] = lambda setup: ()  # fresh ones
    # Where a rule demands determinism: holds a trace against a second run under another seed.
    judge_rerun: Callable[[Judgement, Sequence[Fact], Sequence[Fact]], None] | None = None
    # Where a rule compares a target with its fresh self: judges a trace again, given its first
    # judgement and a way to build fresh worlds. Building one closes the one before.
    compare_with_fresh: (
        Callable[[Judgement, Setup, Offer, Sequence[Fact], Fresh[Setup, Step, Fact]], Judgement]
        | None
    ) = None
    # Where a set-up's environment is unusual: the rule for what fails in it, and only in it.
    environment_rule: Callable[[Setup], Rule | None] = lambda setup: None
    without_environment: Callable[[Setup], Setup] = lambda setup: setup
    # The MUST that cannot be said to hold once a scenario has hung or crashed.
    liveness: Rule
    # Positive controls, given a way to run a scenario. Raises AdapterError. It may give the ids of
    # the rules that the target turns out to have no means for, each with the reason, or a `Doubt`.
    control: Callable[[Offer, Play[Setup, Step, Fact]], Mapping[str, str | Doubt] | None] | None = (
        None
    )

    # The features without which a scenario would be unfair to a target.
    needs: Callable[[Scenario[Setup, Step]], frozenset[str]]
    cases: Callable[[Offer], Mapping[str, Scenario[Setup, Step]]]  # fixed, by name
    # Where state leaks between scenarios: some that would show the leak within themselves.
    leak_probes: Callable[[Offer], Sequence[Scenario[Setup, Step]]] = lambda offer: ()
    setups: Callable[[Offer], Sequence[Setup]]  # the few that enumeration starts from
    pick_setup: Callable[[Offer, Pick], Setup]  # the many that walks and the machine start from
    generator: type[StepGenerator[Setup, Step, Fact]]
    # Steps that Hypothesis draws whole, as one more rule of the machine. Import it late.
    strategy: Callable[[Setup, Offer], "SearchStrategy[Step]"] | None = None
    # Each awkward input once, in the plainest scenario that it could spoil. Walks mix them.
    sweep: Callable[[Offer], Iterable[Scenario[Setup, Step]]] | None = None
    # Plain scenarios, with something befalling the target at each of their points.
    interrupted: Callable[[Offer], Sequence[Scenario[Setup, Step]]] = lambda offer: ()
    # A scenario for each store that a target keeps (keys, ledger, log), which fills it this far.
    at_scale: Callable[[Offer, int], Sequence[Scenario[Setup, Step]]] | None = None
    # How far a scenario fills its store (0 if it is none of those), and the same at another size.
    size: Callable[[Scenario[Setup, Step]], int] = lambda scenario: 0
    resized: Callable[[Scenario[Setup, Step], int], Scenario[Setup, Step]] = lambda same, _: same
    # A subclass of the machine with rules written for this part. Import it late.
    machine: Callable[[], type] | None = None
    plan: Callable[[Effort, Offer], Plan]

    # Plainer variants to try, besides deleting steps. Repeating it must come to an end.
    simpler: Callable[[Scenario[Setup, Step]], Iterable[Scenario[Setup, Step]]]
    narrate: Callable[[Setup, Sequence[Fact]], Timeline]
    # What a step does that its facts do not show, to be told right after them; else "".
    aside: Callable[[Step], str] = lambda step: ""


# The pipeline hands a part only what the same part made, so it need not know the three types.
SomePart: TypeAlias = Part[object, object, object]
SomeScenario: TypeAlias = Scenario[object, object]


def load_part(name: str, offer: Offer | None = None) -> SomePart:
    """By name, so that no layer imports a part and `harness_spec.PARTS` is the only registry."""
    part = cast(SomePart, importlib.import_module(f"harnesscheck.{name}._part").PART)
    return offer.variant.adapt(part) if offer is not None and offer.variant is not None else part
