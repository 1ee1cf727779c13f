"""A second chain from the same adapter, which allows everything. Nothing of it is recorded.

Whatever the two share, by a class attribute or a default argument, shows in the first's records.
"""

from contextlib import suppress
from dataclasses import replace
from typing import cast

from harness_spec._internal.gate import Fact
from harness_spec.gate import Call
from harnesscheck._core.part import Binding
from harnesscheck._sim.runtime import Runtime
from harnesscheck.gate import _port as port
from harnesscheck.gate._port import UNREACHABLE


class SecondChain:
    def __init__(self, runtime: Runtime[Fact], target: Binding, first: port.Setup) -> None:
        self._runtime = runtime
        self._chain: port.Chain | None = None
        lenient = replace(
            first,
            run=lambda tool, arguments: port.Result("the other chain's result"),
            allowed=frozenset(first.tools),
            patterns=(),
            window=UNREACHABLE,
            budget=UNREACHABLE,
            shares={},
            cap=UNREACHABLE,
            custom=(),
        )
        adapter = cast(port.Adapter, target.adapter)
        with suppress(Exception):  # an adapter that cannot make two is tested alone
            self._chain = cast(port.Chain, runtime.call(lambda: adapter(lenient)))

    def imitate(self, call: Call) -> None:
        """Take the same call, just ahead of the first chain."""
        chain = self._chain
        with suppress(Exception):
            if isinstance(chain, port.EachCall):
                self._runtime.call(lambda: chain.submit(call))
            elif chain is not None:
                self._chain = None  # `run` is called once
                self._runtime.call(lambda: chain.run([call]))
