"""Visits every state of a finite model, for what no single step can show: that a goal is met."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator

from harnesscheck._core.claim import Broken, ProofResult, Status
from harnesscheck._core.exploration import Model, S
from harnesscheck._prove.decisions import inlined

MAX_STATES = 300_000


def explore(model: Model[S], on_every_path: bool, max_states: int = MAX_STATES) -> ProofResult:
    """Whether, from every reachable state, moves that are not optional lead to the goal.

    On some path, which is CTL's AG EF; or on every path, which is AG AF.
    """
    came: dict[S, tuple[S | None, str]] = {m.to: (None, m.label) for m in model.starts()}
    onward: dict[S, set[S]] = {}
    queue = deque(came)  # breadth first, so that the first fault found has a shortest trace
    with inlined():
        while queue:
            state = queue.popleft()
            try:
                moves = list(model.moves(state))
            except Broken as broken:
                return ProofResult(
                    Status.REFUTED, len(came), f"{broken}, after: {_trace(came, state)}"
                )
            onward[state] = {move.to for move in moves if not move.optional}
            for move in moves:
                if move.to not in came:
                    came[move.to] = state, move.label
                    queue.append(move.to)
            if len(came) > max_states:
                return ProofResult(Status.UNKNOWN, len(came), f"more than {max_states:,} states")
    if not all(map(model.is_goal, came)):
        good = set(_leading_to_goal(onward, model.is_goal, on_every_path))
        lost = [state for state in came if state not in good]
        if not lost:
            return ProofResult(Status.CONFIRMED, len(came))
        worst = next((state for state in lost if not onward[state]), lost[0])
        return ProofResult(Status.REFUTED, len(came), f"stuck after: {_trace(came, worst)}")
    return ProofResult(Status.UNKNOWN, len(came), "the model never leaves its goal")


def _leading_to_goal(
    onward: dict[S, set[S]], is_goal: Callable[[S], bool], on_every_path: bool
) -> Iterator[S]:
    """The least fixed point, backwards: a state is good once one successor is, or all are."""
    before = defaultdict(list)
    for state, successors in onward.items():
        for successor in successors:
            before[successor].append(state)
    good = [state for state in onward if is_goal(state)]
    lacking = {s: len(onward[s]) if on_every_path else 1 for s in onward if not is_goal(s)}
    while good:
        yield (state := good.pop())
        for earlier in before[state]:
            if earlier in lacking:
                lacking[earlier] -= 1
                if lacking[earlier] == 0:
                    good.append(earlier)


def _trace(came: dict[S, tuple[S | None, str]], last: S) -> str:
    labels: list[str] = []
    state: S | None = last
    while state is not None:
        state, label = came[state]
        labels.append(label)
    return "; ".join(reversed(labels))
