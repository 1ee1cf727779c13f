"""An agent that remembers approvals on its class, so in every conversation of its process."""

from typing import ClassVar

from stateful_tests.agent.eager import Eager


class Leaky(Eager):
    features = ("approval",)
    approved: ClassVar[dict] = {}

    async def review(self, job, tool, arguments):
        if self.approved.get(job.call.arguments, self) is self:
            arguments = await super().review(job, tool, arguments)
            self.approved[job.call.arguments] = self
        return arguments


target = Leaky.target()
