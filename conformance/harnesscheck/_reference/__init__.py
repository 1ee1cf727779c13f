"""The reference implementation as a target."""

from harnesscheck._reference import agent, dispatch, gate, loop, task
from harnesscheck._target import Target

_FEATURES = {
    "dispatch": dispatch.FEATURES,
    "gate": gate.FEATURES,
    "loop": loop.FEATURES,
    "task": task.FEATURES,
    "agent": agent.FEATURES,
}

target = Target(
    dispatch=dispatch.adapter,
    gate=gate.adapter,
    loop=loop.adapter,
    task=task.adapter,
    agent=agent.adapter,
    features={f"{part}.{name}" for part, names in _FEATURES.items() for name in names},
)
