"""Hands a target its calls, and records what each one added to the target's own records.

A target that takes the whole list is built afresh for each step and given all the calls so far.
What it reports beyond the shorter list's report is the work of the last call.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import cast

from harness_spec import JsonObject
from harness_spec._internal import canonical
from harness_spec._internal.gate import trace
from harness_spec.gate import ORDER, Call
from harnesscheck._core.errors import AbortedRun, AdapterError, UsageError
from harnesscheck._core.part import Binding
from harnesscheck._core.values import as_json, copy_object, describe
from harnesscheck._inputs import exception
from harnesscheck._sim.runtime import Runtime, open_runtime
from harnesscheck.gate import _port as port
from harnesscheck.gate._neighbour import SecondChain
from harnesscheck.gate._port import UNREACHABLE
from harnesscheck.gate._reports import Snapshot, snapshot
from harnesscheck.gate._tools import REPLY, TOOLS, Meter, ToolCrash, arguments, script


class GateCrash(Exception):
    """What the suite's custom gates raise."""


class GateWorld:
    def __init__(self, target: Binding, setup: trace.Setup, seed: int) -> None:
        _check_patterns(setup.patterns)
        self._setup, self._target = setup, target
        self._tools = tuple(dict.fromkeys((*TOOLS, *(setup.allowed or ()), *setup.more_tools)))
        self._adapter = partial(cast(port.Adapter, target.adapter), self._port_setup())
        self._cuts = "output-cap" in target.features
        self._calls: list[Call] = []
        self._numbers: dict[tuple[str, str], int] = {}  # the last call with this tool and arguments
        self._steps: dict[str, trace.Ask] = {}  # by the argument `reply`
        self._meters: dict[str, Meter] = {}  # by filler
        self._runs: Counter[tuple[str, str]] = Counter()  # by tool and arguments
        self._asks: Counter[tuple[str, str]] = Counter()  # by custom gate and tool
        self._misuse: AdapterError | None = None  # kept, since the target may swallow it
        self._last = Snapshot()
        self._runtime: Runtime[trace.Fact] = open_runtime(target.clock, seed)
        self._chain: port.Chain | None = None
        self._neighbour: SecondChain | None = None
        try:
            self._chain = self._build()
        except AdapterError as error:
            if not (_at_an_edge(setup) and isinstance(error.__cause__, ValueError)):
                self.close()
                raise
        else:
            self._count = self._chain.count
            if setup.environment.neighbour:
                self._neighbour = SecondChain(self._runtime, target, self._port_setup())

    def close(self) -> None:
        self._runtime.close()

    def step(self, step: trace.Step) -> Sequence[trace.Fact]:
        if self._chain is None:  # it declined the set-up, or has nothing more to report
            return []
        if step.tool not in self._tools:
            raise UsageError(f"the scenario calls {step.tool!r:.60}; the tools are {self._tools}")
        self._runtime.step_wall_clock(self._setup.environment.clock_step_ms)
        if step.after_ms:
            self._runtime.keep_silent(step.after_ms)
        asked = [self._ask(step, nth) for nth in range(step.times)]
        runs, asks = self._runs.copy(), self._asks.copy()
        now, error = self._hand_over(self._chain, len(asked))
        if self._misuse:
            raise self._misuse
        ran = [self._numbers.get(run, len(self._calls)) for run in self._runs - runs]
        if now is None:
            now, self._chain = self._last, None
        facts: list[trace.Fact] = []
        if len(asked) > 1:
            facts += self._all_but_the_last(asked, now, step, set(ran))
            ran = [number for number in ran if number == len(self._calls)]
        number, call = len(self._calls), self._calls[-1]
        facts.append(asked[-1])
        facts += [trace.Consulted(number, g) for g, tool in self._asks - asks if tool == call.tool]
        facts += [trace.Dispatched(which) for which in ran]
        if error:
            facts.append(trace.Escaped(number, error))
        if number not in ran:
            self._check_names(call, now.outcomes[len(self._last.outcomes) :])
        facts += self._news(number, now, step, number in ran)
        self._last = now
        return facts

    def _ask(self, step: trace.Ask, nth: int) -> trace.Asked:
        latest = self._calls[-1].turn if self._calls else 0
        given = {**arguments(step), "nth": nth} if nth else arguments(step)
        call = Call(max(step.turn, latest + bool(nth), 1), step.tool, given)
        batched = isinstance(self._chain, port.WholeList) and call.turn == latest
        self._calls.append(call)
        number = self._numbers[call.tool, canonical(given)] = len(self._calls)
        self._steps[canonical(given[REPLY])] = step
        oddities = step.filler, step.error, 0 if nth else step.after_ms
        return trace.Asked(number, call.turn, call.tool, given, batched, *oddities)

    def _all_but_the_last(
        self, asked: Sequence[trace.Asked], now: Snapshot, step: trace.Ask, ran: Collection[int]
    ) -> Iterator[trace.Fact]:
        """Of many calls that were handed over before one report was read, which keeps it linear.

        Each takes the report's entries for its own turn. What is left falls to the last call.
        """
        last = self._last
        outcomes, rows, refusals = len(last.outcomes), len(last.rows), last.refusals
        outcome_of = {o.turn: o for o in now.outcomes if o.turn > asked[0].turn}
        row_of = {row.turn: row for row in now.rows if row.turn > asked[0].turn}
        outcome_of.update({o.turn: o for o in now.outcomes[outcomes:][:1]})
        row_of.update({row.turn: row for row in now.rows[rows:][:1]})
        for call in asked[:-1]:
            yield call
            if call.call in ran:
                yield trace.Dispatched(call.call)
            if o := outcome_of.get(call.turn):
                yield trace.Decided(call.call, o.turn, o.tool, o.allowed, tuple(o.decisions))
                outcomes, refusals = outcomes + 1, refusals + (not o.allowed)
            row, succeeded = row_of.get(call.turn), step.reply is trace.Reply.RESULT
            output = trace.Output(None, None, None) if call.call in ran and succeeded else None
            yield trace.Ended(call.call, output, (row,) if row else ())
            rows += row is not None
        # The texts that the model was shown cannot be told apart, so only the last is judged.
        self._last = Snapshot(now.outcomes[:outcomes], now.rows[:rows], refusals, None)

    def _hand_over(self, chain: port.Chain, new: int) -> tuple[Snapshot | None, str]:
        """The target's records after the new calls, and the exception that escaped, if any."""
        if self._neighbour is not None:
            self._neighbour.imitate(_fresh(self._calls[-1]))
        if isinstance(chain, port.EachCall):
            errors = [
                self._attempt(partial(chain.submit, _fresh(c)))[1] for c in self._calls[-new:]
            ]
            return self._read(chain), errors[-1]
        if len(self._calls) > new:
            self._runs.clear()
            self._asks.clear()
            chain = cast(port.WholeList, self._build())
        calls = [_fresh(call) for call in self._calls]
        report, error = self._attempt(partial(chain.run, calls), len(calls) // 100 + 1)
        return None if error else snapshot(report), error

    def _attempt(self, work: Callable[[], object], calls: int = 1) -> tuple[object, str]:
        try:
            return self._runtime.call(work, calls), ""
        except (AbortedRun, AdapterError):
            raise
        except Exception as error:
            return None, describe(error)

    def _read(self, chain: port.EachCall) -> Snapshot:
        try:
            return snapshot(self._runtime.call(chain.report))
        except (AbortedRun, AdapterError):
            raise
        except Exception as error:
            raise AdapterError("the adapter's report() raised") from error

    def _news(self, call: int, now: Snapshot, step: trace.Ask, ran: bool) -> Iterator[trace.Fact]:
        last = self._last
        if now.verdicts[: len(last.outcomes)] != last.verdicts:
            yield trace.Rewritten(call, trace.Record.OUTCOMES)
        for o in now.outcomes[len(last.outcomes) :]:
            yield trace.Decided(call, o.turn, o.tool, o.allowed, tuple(o.decisions))
        if now.rows[: len(last.rows)] != last.rows:
            yield trace.Rewritten(call, trace.Record.ROWS)
        if now.shown is None and self._cuts:
            raise AdapterError("with the feature 'output-cap', a report must say what was `shown`")
        output = None
        if ran and step.reply is trace.Reply.RESULT:
            meter = self._meter(step.filler)
            whole = meter.text(step.tokens)
            shown = [whole] if now.shown is None else _added(last.shown or (), now.shown)
            output = meter.output(whole, shown[-1:] if step.times > 1 else shown)
        yield trace.Ended(call, output, now.rows[len(last.rows) :])
        yield trace.Counted(now.refusals)

    def _check_names(self, call: Call, outcomes: Sequence[port.Outcome]) -> None:
        """A name that the adapter forgot to translate would pass for a gate out of order."""
        if any(call.tool in gate.crashes for gate in self._setup.custom):
            return  # a crash may be put down to any name
        known = [*ORDER, *(gate.name for gate in self._setup.custom)]
        for decision in (d for outcome in outcomes for d in outcome.decisions):
            if not decision.allowed and decision.gate not in known:
                raise AdapterError(
                    f"a call was refused by the gate {decision.gate!r:.60}; give your gates the "
                    f"names {', '.join(known)}, and leave any others out of the chain"
                )

    def _meter(self, filler: str) -> Meter:
        return self._meters.setdefault(filler, Meter(self._count, filler))

    def _build(self) -> port.Chain:
        chain: object = self._runtime.build(self._adapter)
        if not isinstance(chain, port.EachCall | port.WholeList):
            raise AdapterError(f"a gate adapter must return EachCall or WholeList: {chain!r:.60}")
        return chain

    def _port_setup(self) -> port.Setup:
        setup, tools = self._setup, self._tools
        return port.Setup(
            tools=tools,
            run=self._run,
            allowed=frozenset(tools if setup.allowed is None else setup.allowed),
            patterns=setup.patterns,
            window=UNREACHABLE if setup.window is None else setup.window,
            refreshers=frozenset(setup.refreshers),
            budget=UNREACHABLE if setup.budget is None else setup.budget,
            shares=dict(setup.shares),
            cap=UNREACHABLE if setup.cap is None else setup.cap,
            custom=tuple(port.CustomGate(g.name, partial(self._check, g)) for g in setup.custom),
        )

    def _run(self, tool: str, arguments: JsonObject) -> port.Result:
        try:
            tokens, reply = script(arguments)
            step = self._steps.get(canonical(as_json(arguments[REPLY])), trace.Ask(1, tool))
            text = self._meter(step.filler).text(tokens)
        except AdapterError as error:
            self._misuse = error
            raise
        self._runs[tool, canonical(copy_object(arguments))] += 1
        if reply is trace.Reply.RAISED_ERROR:
            raise exception(step.error, self._target) if step.error else ToolCrash(text)
        return port.Result(text, reply is trace.Reply.RESULT)

    def _check(self, gate: trace.UserGate, tool: str) -> str | None:
        self._asks[gate.name, tool] += 1
        if tool in gate.crashes and gate.error:
            raise exception(gate.error, self._target)
        if tool in gate.crashes:
            raise GateCrash(f"{gate.name} cannot decide")
        return f"{gate.name} denies {tool}" if tool in (gate.denies or ()) else None


def _added(before: Sequence[str], after: Sequence[str]) -> Sequence[str]:
    """The new texts: the last ones, unless a batch has put one among the old."""
    new = list((Counter(after) - Counter(before)).elements())
    return new if len(new) == len(after) - len(before) else after[len(before) :]


def _check_patterns(patterns: Sequence[str]) -> None:
    for pattern in patterns:
        try:
            re.compile(pattern)
        except re.error as error:
            raise UsageError(f"the scenario's pattern {pattern!r:.60} is bad: {error}") from None


def _fresh(call: Call) -> Call:
    return Call(call.turn, call.tool, copy_object(call.arguments))


def _at_an_edge(setup: trace.Setup) -> bool:
    """Whether a target may fairly turn the set-up down, with a ValueError, as a likely mistake."""
    limits = (setup.window, setup.budget, setup.cap, *setup.shares.values())
    return setup.allowed == () or 0 in limits
