"""A target behind a command, as one more subject."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Self, cast

from harness_spec import FEATURES, PARTS, JsonObject
from harness_spec._internal import ShapeError, decode, encode
from harnesscheck._core.errors import AbortedRun, AdapterError, UsageError
from harnesscheck._core.fact_validator import Impossible
from harnesscheck._core.part import Offer, SomePart, World
from harnesscheck._core.text import brief, did_you_mean
from harnesscheck._targets.target import offer_of
from harnesscheck._targets.wire.connection import WireConnection
from harnesscheck._targets.wire.messages import PROTOCOL, ClockKind, Greeting

TIME_TO_START = 10.0  # seconds at least, however short a step's time is


class Remote:
    """One process serves every scenario. If it ends or stalls, the next scenario gets a new one."""

    def __init__(self, command: str, timeout: float, trace: bool = False) -> None:
        self._command, self._timeout, self._trace = command, timeout, trace
        self.offers = self._connect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._connection.close()

    def world(self, part: SomePart, setup: object, seed: int) -> World[object, object]:
        if self._connection.closed and self._connect() != self.offers:
            raise self._connection.fault("started again, it declared other parts or features")
        offer = self.offers[part.name]
        return _World(self._connection, self._timeout, part, offer, setup, seed)

    def _connect(self) -> Mapping[str, Offer]:
        connection = self._connection = WireConnection(self._command, self._trace)
        timeout = max(self._timeout, TIME_TO_START)
        try:
            return offers_in(connection.call("hello", {"protocol": PROTOCOL}, timeout))
        except AbortedRun as aborted:
            connection.close()
            raise AdapterError(str(aborted)) from None
        except ShapeError as error:
            raise connection.fault(f"in its answer to `hello`, {error}") from None


class _World:
    def __init__(
        self,
        connection: WireConnection,
        timeout: float,
        part: SomePart,
        offer: Offer,
        setup: object,
        seed: int,
    ) -> None:
        self._connection, self._timeout, self._part = connection, timeout, part
        self._validator = part.validator(setup, offer)
        connection.call("open", {"part": part.name, "setup": encode(setup), "seed": seed}, timeout)
        self._open = True

    def step(self, step: object, /) -> Sequence[object]:
        sent = encode(step)
        result = self._connection.call("step", {"step": sent}, self._timeout)
        try:
            facts = facts_in(result, self._part)
            self._validator.see(step, facts)
        except (ShapeError, Impossible) as error:
            flaw = "malformed" if isinstance(error, ShapeError) else "impossible"
            raise self._connection.fault(
                f"its {self._part.name} facts are {flaw}: {error}\n"
                f"the step was {brief(sent, 200)}; --trace shows what led to it"
            ) from None
        return facts

    def close(self) -> None:
        if self._open and not self._connection.closed:
            self._open = False
            self._connection.call("close", {}, self._timeout)


@contextmanager
def blaming_the_facts() -> Iterator[None]:
    """Judges trust their facts. One that slips past the validator may make them raise."""
    try:
        yield
    except (AdapterError, AbortedRun, UsageError):
        raise
    except Exception as error:
        raise AdapterError(
            f"the suite can make no sense of its facts ({error!r:.200}); --trace shows them. "
            "If they are as docs/wire.md describes, this is a bug in harnesscheck"
        ) from None


def offers_in(result: JsonObject) -> Mapping[str, Offer]:
    """Raises ShapeError."""
    if result.get("protocol") != PROTOCOL:  # first, as another version may have another shape
        version = brief(result.get("protocol"))
        raise ShapeError(f"it speaks protocol version {version}, and this release only {PROTOCOL}")
    greeting = cast(Greeting, decode(Greeting, result, "result"))
    if not greeting.parts:
        raise ShapeError("it offers no part")
    for part, features in greeting.parts.items():
        if part not in PARTS:
            raise ShapeError(f"there is no part {part!r:.60}{did_you_mean(part, PARTS)}")
        for feature in features:
            if feature not in FEATURES[part]:
                hint = did_you_mean(feature, FEATURES[part])
                raise ShapeError(f"{part} has no feature {feature!r:.60}{hint}")
    real = greeting.clock is ClockKind.REAL
    return {part: offer_of(part, features, real) for part, features in greeting.parts.items()}


def facts_in(result: JsonObject, part: SomePart) -> Sequence[object]:
    """Raises ShapeError."""
    facts = result.get("facts")
    if not isinstance(facts, list):
        raise ShapeError(f"facts: expected array, got {brief(facts)}")
    return [decode(part.fact_shape, fact, f"facts[{i}]") for i, fact in enumerate(facts)]
