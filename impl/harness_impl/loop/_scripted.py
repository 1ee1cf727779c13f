"""A planner that needs no model."""

from collections.abc import Sequence

from harness_impl.loop._values import Plan, PlanRequest, Step


class ScriptedPlanner:
    """Gives its plans in order, then empty ones. `requests` holds what it was asked.

    It finds its place from the request's history, so it goes on rightly after a replay.
    """

    def __init__(self, *plans: Plan | Sequence[Step]) -> None:
        self._plans = [plan if isinstance(plan, Plan) else Plan(tuple(plan)) for plan in plans]
        self.requests: list[PlanRequest] = []

    def __call__(self, request: PlanRequest) -> Plan:
        self.requests.append(request)
        done = len(request.history)
        return self._plans[done] if done < len(self._plans) else Plan()
