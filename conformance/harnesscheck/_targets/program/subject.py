"""A program, as one more subject."""

import asyncio
import sys
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Self, cast

from harnesscheck._core.errors import UsageError
from harnesscheck._core.part import Offer, SomePart, World
from harnesscheck._dialects.history import OfferedTool
from harnesscheck._targets.program import confinement, own_server
from harnesscheck._targets.program.endpoint import Endpoint
from harnesscheck._targets.program.first_run import NoStandIn, PlainRun, first_run
from harnesscheck._targets.program.own_toolbox import OwnToolbox
from harnesscheck._targets.program.profile import Profile, as_stated
from harnesscheck._targets.program.runs import Processes, ServiceRuns, free_port
from harnesscheck._targets.program.scratch import Scratch
from harnesscheck._targets.program.settings import Program
from harnesscheck._targets.program.toolbox import Toolbox
from harnesscheck._targets.program.variant import offers_of
from harnesscheck._targets.program.world import Host, ProgramWorld

_CANNOT_CONFINE = """\
the tools under [tools] are really called, and this system cannot keep them from reaching a real \
backend if a stand-in fails to take hold. That takes Linux 6.7 or later, with Landlock. To go on \
without it, make sure that the program can find no real credentials, and set allow-ports = "all"\
"""


def offered_tools(program: Program, step_timeout: float) -> list[OfferedTool]:
    """Those that the program offers to the model, which calls none of them. Raises UsageError."""
    with ProgramSubject(program, step_timeout, offers_of(as_stated(program))) as subject:
        return subject.offered_tools()


class ProgramSubject:
    """Given the offers that another has learned, it starts the program cold for every run."""

    def __init__(
        self, program: Program, step_timeout: float, known: Mapping[str, Offer] | None = None
    ) -> None:
        if sys.platform == "win32":
            raise UsageError("a program can be verified on Linux and macOS; on Windows, use WSL")
        if program.confined and not confinement.available():
            raise UsageError(_CANNOT_CONFINE)
        self._profile = cast(Profile, known["agent"].variant) if known else as_stated(program)
        self._scenarios = 0
        self._loop = asyncio.new_event_loop()
        self._host = self._loop.run_until_complete(self._open(program, step_timeout))
        try:
            self._profile = self._profile if known else self._learn()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def forks(self) -> bool:
        return self._processes.forks

    @property
    def offers(self) -> Mapping[str, Offer]:
        return offers_of(self._profile)

    def world(self, part: SomePart, setup: object, seed: int) -> World[object, object]:
        world = ProgramWorld(self._host, self._profile, self._toolbox())
        return cast(World[object, object], world)

    def offered_tools(self) -> list[OfferedTool]:
        with closing(PlainRun(self._host, self._profile, self._toolbox())) as run:
            return list({t.name: t for request in run.requests() for t in request.tools}.values())

    def close(self) -> None:
        self._processes.close()
        self._loop.run_until_complete(self._host.endpoint.stop())
        self._loop.close()

    async def _open(self, program: Program, step_timeout: float) -> Host:
        endpoint, port = Endpoint(), free_port()
        await endpoint.start()
        scratch = Scratch(program, endpoint, port)
        self._processes = processes = Processes(program, scratch)
        runs = ServiceRuns(program.service, processes, port) if program.service else processes
        return Host(program, self._loop, endpoint, scratch, runs, step_timeout)

    def _toolbox(self) -> Toolbox:
        self._scenarios += 1
        suffix = f"_s{self._scenarios}" if self._host.program.service else ""
        if (profile := self._profile).examples:
            return OwnToolbox(profile.examples, profile.echoing, suffix, profile.listed)
        return Toolbox(self._profile.setup.tools, suffix)

    def _learn(self) -> Profile:
        """Forking must earn its place: if a plain run fails with it, the program starts cold."""
        program, scratch = self._host.program, self._host.scratch
        scratch.renew()
        if program.mcp_server:
            listed = self._loop.run_until_complete(own_server.listing(program, scratch))
            self._profile = replace(self._profile, listed=listed)
        self._loop.run_until_complete(self._processes.warm_up())
        if self.forks:
            try:
                profile = self._first_run()
                if self._loop.run_until_complete(self._processes.preload_rest()):
                    profile = self._first_run()
                return profile
            except NoStandIn:
                raise  # another try might run the real effect once more
            except UsageError:
                self._processes.stop_forking()
        return self._first_run()

    def _first_run(self) -> Profile:
        return first_run(self._host, self._profile, self._toolbox)
