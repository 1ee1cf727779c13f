"""What the `:guarded` profiles share: a folder that outlives a restart, with a key store in it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from harness_impl.guard import Guard
from harnesscheck.agent import Adapter, Agent, Setup


@dataclass(frozen=True)
class _Disk:
    """The files as a power cut would leave them, and what the framework's adapter has saved."""

    files: dict[str, bytes]
    checkpoint: object


def with_a_guard(build: Callable[[Setup, Guard, Path], Agent]) -> Adapter:
    def adapter(setup: Setup) -> Agent:
        disk = setup.checkpoint if isinstance(setup.checkpoint, _Disk) else _Disk({}, None)
        temporary = TemporaryDirectory(prefix="harnesscheck-", ignore_cleanup_errors=True)
        folder = Path(temporary.name)
        for name, data in disk.files.items():
            (folder / name).write_bytes(data)
        guard = Guard(f"sqlite:///{folder / 'keys.db'}", transient=[setup.transient])
        agent = build(replace(setup, checkpoint=disk.checkpoint), guard, folder)

        def checkpoint() -> _Disk:
            # SQLite rebuilds its shared-memory index, which is no part of the data.
            files = (file for file in folder.iterdir() if not file.name.endswith("-shm"))
            saved = agent.checkpoint() if agent.checkpoint else None
            return _Disk({file.name: file.read_bytes() for file in files}, saved)

        def close() -> None:
            with temporary:
                if agent.close is not None:
                    agent.close()

        return replace(agent, checkpoint=checkpoint, close=close)

    return adapter
