"""One call through the dispatcher, and what a million keyed calls leave behind."""

import asyncio
import resource
import sys
from collections.abc import Callable, Coroutine, Mapping

from benchmarks.measure import Figures, cpu, medians
from harness_impl.dispatch import Call, Dispatcher, Ok, Tool, TransientError

SCHEMA = {
    "type": "object",
    "properties": {"order": {"type": "string"}, "cents": {"type": "integer"}},
    "required": ["order", "cents"],
}
ARGUMENTS = {"order": "A-17", "cents": 1250}


async def refund(arguments: Mapping[str, object]) -> str:
    return "refunded"


def dispatch(calls: int = 3000, repeats: int = 11) -> Figures:
    import jsonschema
    import stamina

    dispatcher = Dispatcher([Tool("refund", refund, SCHEMA)], max_attempts=3, timeout=30)
    validator = jsonschema.Draft202012Validator(SCHEMA)

    @stamina.retry(on=TransientError, attempts=3)
    async def attempt(arguments: Mapping[str, object]) -> str:
        async with asyncio.timeout(30):
            return await refund(arguments)

    async def ours() -> None:
        for _ in range(calls):
            assert (await dispatcher.dispatch("refund", ARGUMENTS)).result == "refunded"

    async def baseline() -> None:
        for _ in range(calls):
            validator.validate(ARGUMENTS)
            assert await attempt(ARGUMENTS) == "refunded"

    def each_call(side: Callable[[], Coroutine[object, None, None]]) -> Callable[[int], float]:
        return lambda _: cpu(asyncio.run, side()) / calls

    return Figures(*medians(repeats, each_call(ours), each_call(baseline)))


class _Stepped(asyncio.SelectorEventLoop):
    """Its clock is set by hand, so that as many keys are live on a slow machine as on a fast."""

    now = 0.0

    def time(self) -> float:
        return self.now


def key_memory(few: int = 100_000, many: int = 1_000_000, batch: int = 50) -> Figures:
    """At 1,000 calls a second, with keys that live for 10 s."""
    dispatcher = Dispatcher([Tool("refund", refund, SCHEMA)], key_lifetime=10)

    async def peak_after(start: int, stop: int) -> int:
        for first in range(start, stop, batch):
            asyncio.get_running_loop().now = first / 1000
            keys = (f"refund/{number}" for number in range(first, first + batch))
            replies = await dispatcher.gather(Call("refund", ARGUMENTS, key=key) for key in keys)
            assert replies == [Ok("refunded", 1)] * batch
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak if sys.platform == "darwin" else peak * 1024

    with asyncio.Runner(loop_factory=_Stepped) as runner:
        early, late = runner.run(peak_after(0, few)), runner.run(peak_after(few, many))
    return Figures(late, early, f"{dispatcher.load.keys:,} keys live")
