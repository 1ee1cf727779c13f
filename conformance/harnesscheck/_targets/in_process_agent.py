"""What an agent in this process offers: as declared, as built, and with the user's own tools."""

import inspect
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from harness_spec._internal.agent import CALL_LIMIT, REQUEST_LIMIT, Fact, Limits, Setup, Step, trace
from harnesscheck._core.errors import AbortedRun, AdapterError, Stalled
from harnesscheck._core.own_code import OwnCode
from harnesscheck._core.part import Binding, Offer, SomePart, World, load_part
from harnesscheck._targets.as_built import AsBuilt, Examinable
from harnesscheck._targets.target import Target, binding_of, offer_of
from harnesscheck.agent import Adapter
from harnesscheck.agent._kit import PLAIN, UNKNOWN, call, reply

if TYPE_CHECKING:
    from harnesscheck._targets.own.bridge import Bridge

_TRIES_WHEN_STALLED = 4
# Each needs arguments or a result of the suite's own making.
_ONLY_WITH_TEST_TOOLS = frozenset({"edit", "edit-tool", "hook-edit", "delegate", "output-cap"})
_TEST_TOOLS = (
    "the settings of your own tools, since the suite's test tools stood in for them; list yours "
    "in target_for(tools=...) or Target(tools=...)"
)
_BODIES = (
    "the code inside {}, which was replaced whole; to have a retry in there judged, name the "
    "function that has the effect as patch"
)
_NO_CANCEL = "a cancel, which cannot stop a synchronous tool; to try one, declare the feature"
_RESULT_UNKNOWN = "the suite cannot recognise the result of a tool whose effect alone is patched"


class AgentInProcess:
    """The modules for the user's own tools are imported late, as they bring in the HTTP server."""

    def __init__(self, target: Target, served: bool) -> None:
        assert target.agent is not None
        self._target, self._listing = target, None
        if target.tools is not None:
            from harnesscheck._targets.own import listing

            if served:
                raise AdapterError("a target with tools of its own cannot be served: verify it")
            self._listing = listing.read(target.tools)
        self._declared = offer_of("agent", target.features, target.clock == "real")
        built = AsBuilt(adapter=target.agent, features=self._declared.features)
        if isinstance(target.agent, Examinable):
            built = target.agent.examine(self._declared.features, self._trial)
        self.adapter = built.adapter
        self.offer = self._offer(replace(built, limits=Limits()) if served else built)

    def world(
        self, part: SomePart, binding: Binding, setup: object, seed: int
    ) -> World[object, object]:
        return self._world(part, replace(binding, adapter=self.adapter), setup, seed)

    def _world(
        self, part: SomePart, binding: Binding, setup: object, seed: int
    ) -> World[object, object]:
        if self._listing is None:
            return part.world(binding, setup, seed)
        from harnesscheck._targets.own.bridge import Bridge

        bridge = Bridge(self._listing, cast(Setup, setup).tools)
        adapter = bridge.around(cast(Adapter, binding.adapter))
        return _Bridged(part.world(replace(binding, adapter=adapter), setup, seed), bridge)

    def _trial(self, adapter: Adapter, *then: Step, real_clock: bool = False) -> Sequence[Fact]:
        """It calls none of the user's tools, whose stand-ins have yet to be checked. Whatever
        goes wrong in it, the controls will meet too, and explain."""
        offer = replace(self._declared, real_clock=real_clock or self._declared.real_clock)
        binding = replace(binding_of(self._target, "agent", offer), adapter=adapter)
        ask = reply(call("read" if self._listing is None else UNKNOWN, 1))
        for _ in range(_TRIES_WHEN_STALLED):
            with suppress(AdapterError, AbortedRun):
                try:
                    with closing(self._world(load_part("agent"), binding, PLAIN, 0)) as world:
                        steps = (trace.Prompt(), ask, trace.Finish(1), *then)
                        return [cast(Fact, fact) for step in steps for fact in world.step(step)]
                except Stalled:
                    continue
            break
        return ()

    def _offer(self, built: AsBuilt) -> Offer:
        features, gaps, unsupported = set(built.features), [*built.gaps], {**built.unsupported}
        if built.limits != Limits():  # which cannot be raised for a resume
            features -= {*CALL_LIMIT, *REQUEST_LIMIT, "resume"}
            features |= {"call-limit"} if built.limits.tool_calls else set()
            features |= {"request-limit"} if built.limits.model_requests else set()
        features |= {"concurrency"} if built.concurrency else set()
        tools = list(self._listing.tools.values()) if self._listing else []
        if tools:
            features -= {*_ONLY_WITH_TEST_TOOLS, "approval"}
            features |= {"approval" for listed in tools if listed.tool.needs_approval}
            if "cancel" in features - self._declared.features and self._has_threads():
                features -= {"cancel"}
                gaps.append(_NO_CANCEL)
            if bodies := [listed.tool.name for listed in tools if listed.whole]:
                gaps.append(_BODIES.format(", ".join(bodies)))
            if not all(listed.whole for listed in tools):
                unsupported["agent.results-survive"] = _RESULT_UNKNOWN
        elif not OwnCode.of(built.adapter).reference:
            gaps.append(_TEST_TOOLS)
        offer = Offer(
            frozenset(features),
            built.real_clock or self._declared.real_clock,
            unsupported=tuple(unsupported.items()),
            gaps=tuple(gaps),
            once_assumed=built.once_assumed,
        )
        if not (tools or built.concurrency or built.limits != Limits()):
            return offer
        from harnesscheck._targets.own.variant import OwnVariant

        examples = self._listing.examples if self._listing else ()
        return replace(offer, variant=OwnVariant(examples, built.limits, built.concurrency))

    def _has_threads(self) -> bool:
        """A synchronous effect runs in a thread, which no cancel can stop."""
        from harnesscheck._targets.own.effects import function_of

        tools = self._listing.tools.values() if self._listing else ()
        effects = (function_of(effect) for listed in tools for effect in listed.effects)
        return not all(map(inspect.iscoroutinefunction, effects))


class _Bridged:
    """A framework may swallow the bridge's complaint as a tool's error, so it is raised here."""

    def __init__(self, world: World[object, object], bridge: "Bridge") -> None:
        self._world, self._bridge = world, bridge

    def step(self, step: object, /) -> Sequence[object]:
        facts = self._world.step(step)
        if self._bridge.misuse:
            raise AdapterError(self._bridge.misuse)
        return facts

    def close(self) -> None:
        self._world.close()
