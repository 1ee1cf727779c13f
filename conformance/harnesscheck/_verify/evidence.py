"""From failures to counterexamples that can be shown to the user.

A failure is shrunk in a worker that has run thousands of scenarios, and whatever the target keeps
at module level has seen them all. So nothing counts until it has also failed in a new process, as
it must when the user replays it.
"""

from collections.abc import Sequence

from harness_spec import RULES, Rule
from harnesscheck._core.part import Offer, SomeScenario
from harnesscheck._isolation.pool import Runner
from harnesscheck._search.replay import Replay
from harnesscheck._search.shrink import Counterexample, Shrink
from harnesscheck._search.tally import Charge, Lost, Tally

_TRIES = {False: 1, True: 3}  # by whether the clock is real, where a race may be missed by luck
_LEAK = (
    "state leaks between scenarios: this one breaks {} only after others have run in the same "
    "process. Look for a cache, lock or counter at module or class level, and have the adapter "
    "make a new one each time that it is called"
)
_NOT_COLD = (
    "this scenario broke {}, but not when the program was started cold. It may depend on what "
    "earlier scenarios left outside the scratch home, or on being forked (set fork = false)"
)


class Evidence:
    """What is known against one part of a target."""

    def __init__(self, runner: Runner, part: str, offer: Offer, asked: Sequence[Rule]) -> None:
        self.tally = Tally()
        self.leaks = False
        self._runner, self._part, self._offer, self._asked = runner, part, offer, asked
        self._tried: list[Shrink] = []
        self._confirmed: list[Counterexample] = []

    def establish(self) -> None:
        """Shrink and confirm what the tally holds, and then whatever that turned up."""
        while not self.leaks and (jobs := self._worth_shrinking()):
            self._tried += jobs
            self._confirm(self._shrink(jobs))

    def try_afresh(self, scenarios: Sequence[SomeScenario]) -> None:
        """Run each in a new process, unshrunk: a worker that has leaked would shrink it wrongly."""
        replays = [Replay(self._part, scenario) for scenario in scenarios]
        for scenario, result in zip(scenarios, self._runner.run_fresh(replays), strict=True):
            if not isinstance(result, Lost):
                self.tally.keep_findings((c.finding for c in result.found.values()), scenario)
                self._confirmed += result.found.values()

    def counterexample(self, rule: str) -> Counterexample | None:
        """The shortest. Of equals the one confirmed first, so that rules share theirs."""
        standing = [charge for charge in self.tally.standing() if charge.rule == rule]
        found = [c for c in self._confirmed if Charge.of(c.finding) in standing]
        return min(
            found, key=lambda c: (len(c.scenario.steps), len(c.finding.context)), default=None
        )

    def explanations(self, rule: str) -> tuple[str, ...]:
        """If every failure of the rule could come of other faults: the rules of those."""
        standing = self.tally.standing()
        if any(charge.rule == rule for charge in standing):
            return ()
        failed = [charge for charge in self.tally.failing if charge.rule == rule]
        return tuple(sorted({c.rule for c in standing if any(map(c.explains, failed))}))

    def _worth_shrinking(self) -> list[Shrink]:
        """For each rule one charge, unless the rule has a shrunk counterexample as short."""
        jobs: dict[str, Shrink] = {}
        shrunk = {job.charge.rule for job in self._tried}
        for charge in self.tally.standing():
            if charge.rule in jobs or RULES[charge.rule] not in self._asked:
                continue
            job = Shrink(self._part, charge, tuple(self.tally.failing[charge]))
            best = self.counterexample(charge.rule) if charge.rule in shrunk else None
            shorter = best is None or len(job.scenarios[0].steps) < len(best.scenario.steps)
            if shorter and job not in self._tried:
                jobs[charge.rule] = job
        return list(jobs.values())

    def _shrink(self, jobs: Sequence[Shrink]) -> list[tuple[str, SomeScenario]]:
        """The fewest scenarios that give each rule a shortest counterexample."""
        found: list[tuple[str, SomeScenario, frozenset[Charge]]] = []
        for job, result in zip(jobs, self._runner.run(jobs), strict=True):
            if isinstance(result, Lost):  # shorter ones kill the worker; this one is no less real
                found.append((job.charge.rule, job.scenarios[0], frozenset([job.charge])))
                continue
            self.tally.add(result.seen)
            if result.counterexample is not None:
                found.append((job.charge.rule, result.counterexample.scenario, result.breaks))
        standing = set(self.tally.standing())
        shortest = {
            job.charge.rule: len(best.scenario.steps)
            for job in jobs
            if (best := self.counterexample(job.charge.rule))
        }
        chosen = []
        for rule, scenario, breaks in sorted(found, key=lambda f: (len(f[1].steps), -len(f[2]))):
            broken, size = {charge.rule for charge in breaks & standing}, len(scenario.steps)
            if rule in broken and size < shortest.get(rule, size + 1):
                chosen.append((rule, scenario))
                shortest.update({r: min(size, shortest.get(r, size)) for r in broken})
        return chosen

    def _confirm(self, suspects: Sequence[tuple[str, SomeScenario]]) -> None:
        for _ in range(_TRIES[self._offer.real_clock]):
            replays = [Replay(self._part, scenario) for _, scenario in suspects]
            results = list(zip(suspects, self._runner.run_fresh(replays), strict=True))
            suspects = []
            for (rule, scenario), result in results:
                if isinstance(result, Lost):
                    self.tally.add(Tally(lost=[result]))
                elif rule in result.failures:
                    self.tally.keep_findings((c.finding for c in result.found.values()), scenario)
                    self._confirmed += result.found.values()
                else:
                    suspects.append((rule, scenario))
        if suspects:
            rule, scenario = suspects[0]
            self.leaks = True
            in_process = self._offer.variant is None or self._offer.own_code is not None
            why = _LEAK if in_process else _NOT_COLD
            self.tally.lost.append(Lost(scenario, why.format(rule)))
