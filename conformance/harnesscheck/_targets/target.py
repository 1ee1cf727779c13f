"""A target: the adapters of one implementation, and what it says it can do."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from harness_spec import FEATURES, PARTS
from harness_spec._internal import ENVIRONMENT, FAULTS
from harness_spec.dispatch import TransientError
from harnesscheck import agent as agent_port
from harnesscheck import dispatch as dispatch_port
from harnesscheck import gate as gate_port
from harnesscheck import loop as loop_port
from harnesscheck import task as task_port
from harnesscheck._core.errors import AdapterError
from harnesscheck._core.part import Binding, Offer
from harnesscheck._core.text import did_you_mean


@dataclass(frozen=True, kw_only=True)
class Target:
    """What `harnesscheck verify` is pointed at. Give an adapter for each part that you have.

    A feature counts for every part that knows its name; write `"agent.cancel"` for one part.
    `transient` is the exception with which your handlers ask for a retry, or a tuple of them. Any
    other may follow a commit; list in `may_have_committed` those that the suite should be sure to
    try. Choose the real clock for code that starts threads of its own. `tools` lists an agent's own
    tools by name, with the keys of `[tools.NAME]` in an agent.toml, to be called in place of the
    suite's.
    """

    dispatch: dispatch_port.Adapter | None = None
    gate: gate_port.Adapter | None = None
    loop: loop_port.Adapter | None = None
    task: task_port.Adapter | None = None
    agent: agent_port.Adapter | None = None
    features: Collection[str] = frozenset()
    transient: type[Exception] | tuple[type[Exception], ...] = TransientError
    may_have_committed: Collection[type[Exception]] = ()
    clock: Literal["virtual", "real"] = "virtual"
    tools: Mapping[str, Mapping[str, object]] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        if self.clock not in ("virtual", "real"):
            raise AdapterError(f"clock must be 'virtual' or 'real', not {self.clock!r}")
        if not _are_errors(transients(self) or None):
            raise AdapterError(f"transient must be an exception class, not {self.transient!r}")
        if Exception in transients(self):
            raise AdapterError("transient must be narrower than Exception: a crash is no promise")
        if not _are_errors(unsafe := self.may_have_committed):
            raise AdapterError(f"may_have_committed must list exception classes, not {unsafe!r}")
        if both := [kind.__name__ for kind in unsafe if kind in transients(self)]:
            raise AdapterError(f"{both[0]} cannot be transient and in may_have_committed")
        check_features(self.features)
        if self.tools is not None:
            from harnesscheck._targets.own import listing  # late: it brings in the HTTP server

            if self.agent is None:
                raise AdapterError("tools are for the agent part, and this target has none")
            listing.read(self.tools)


def transients(target: Target) -> tuple[type[Exception], ...]:
    return target.transient if isinstance(target.transient, tuple) else (target.transient,)


def binding_of(target: Target, part: str, offer: Offer) -> Binding:
    first, *others = transients(target)
    errors = first, tuple(others), tuple(target.may_have_committed)
    clock = "real" if offer.real_clock else "virtual"
    return Binding(getattr(target, part), offer.features, clock, *errors)


def _are_errors(kinds: object) -> bool:
    return isinstance(kinds, Collection) and all(
        isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds
    )


def check_features(features: Collection[str]) -> None:
    if isinstance(features, str):
        raise AdapterError(f"features must be a set of names, such as {{{features!r}}}")
    known = [f for part in PARTS for name in FEATURES[part] for f in (name, f"{part}.{name}")]
    for feature in features:
        if feature not in known:
            raise AdapterError(f"unknown feature {feature!r}{did_you_mean(feature, known)}")


def offer_of(part: str, features: Collection[str], real_clock: bool) -> Offer:
    declared = (f for f in FEATURES[part] if f in features or f"{part}.{f}" in features)
    return Offer(frozenset(declared) - {FAULTS, ENVIRONMENT}, real_clock)  # those are granted
