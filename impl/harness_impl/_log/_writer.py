"""Appends to a log. The file is open, and locked, only while a session is being driven."""

import json
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from weakref import WeakSet

from harness_impl._log._format import LogError
from harness_impl._log._redaction import Redactor
from harness_spec import JsonObject

_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False)
_OWNER_ONLY = 0o600


class Writer:
    """After one failed write every later one fails too: the file may end in half a line."""

    def __init__(self, path: str | os.PathLike[str], redactor: Redactor) -> None:
        self.path = os.path.abspath(path)
        self.redactor = redactor
        self._file: FileIO | None = None
        self._size: int | None = None  # of the file as this writer left it
        self._failure: str | None = None

    @contextmanager
    def opened(self, *, create: bool = False) -> Iterator[FileIO]:
        self.check()
        try:
            file = self._file = self._open(create)
        except OSError as error:
            raise LogError(f"cannot open the log {self.path}: {error.strerror}") from error
        try:
            yield file
        except BaseException:
            with suppress(LogError):  # a cancelled run has results to keep too
                self.sync()
            raise
        else:
            self.sync()
        finally:
            self._file = None
            with file:
                _unlock(file)

    def keep(self, size: int) -> None:
        """Go on after the first `size` bytes, which hold whole records."""
        with self._writing() as file:
            _make_private(file)
            file.truncate(size)
            file.seek(max(size - 1, 0))
            self._size = size
            if file.read(1) not in (b"", b"\n"):
                self._size += file.write(b"\n")

    def write(self, record: JsonObject) -> None:
        """Unbuffered, so the line outlasts the process. `sync` makes it outlast the machine."""
        line = _ENCODER.encode(self.redactor.line(record) if self.redactor else record)
        rest = memoryview(f"{line}\n".encode())
        with self._writing() as file:
            while rest:
                rest = rest[file.write(rest) :]
            self._size = file.tell()

    def sync(self) -> None:
        with self._writing() as file:
            os.fsync(file.fileno())
            if os.fstat(file.fileno()).st_nlink == 0:
                raise OSError(0, "it has been deleted")

    def check(self) -> None:
        if self._failure is not None:
            raise LogError(self._failure)

    @contextmanager
    def _writing(self) -> Iterator[FileIO]:
        self.check()
        assert self._file is not None
        try:
            yield self._file
        except OSError as error:
            self._failure = f"cannot write the log {self.path}: {error.strerror}"
            raise LogError(self._failure) from error

    def _open(self, create: bool) -> FileIO:
        flags = os.O_RDWR | os.O_APPEND | getattr(os, "O_BINARY", 0) | (os.O_CREAT if create else 0)
        file = FileIO(os.open(self.path, flags, _OWNER_ONLY), "r+")
        try:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise LogError(f"the log {self.path} must be an ordinary file")
            if not _lock(file):
                raise LogError(f"the log {self.path} is in use by another harness")
            self._check_size(os.fstat(file.fileno()).st_size, create)
            if create:
                _sync_folder(os.path.dirname(self.path))
        except BaseException:
            file.close()
            raise
        return file

    def _check_size(self, size: int, create: bool) -> None:
        if create and size:
            raise LogError(f"{self.path} exists; choose a new path, or use Harness.restore")
        if self._size not in (None, size):  # to go on from a stale state would repeat calls
            raise LogError(f"the log {self.path} has changed since this harness last wrote to it")


if sys.platform == "win32":
    import msvcrt

    def _lock(file: FileIO) -> bool:
        file.seek(2**31 - 2)  # far from the records: Windows keeps readers off a locked byte
        try:
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        except OSError:
            return False
        file.seek(0)
        return True

    def _unlock(file: FileIO) -> None:
        """Closing the file does it."""

    def _make_private(file: FileIO) -> None:
        """A file takes its folder's access list."""

    def _sync_folder(path: str) -> None:
        """A folder cannot be opened."""

else:
    import fcntl

    _lockable: WeakSet[FileIO] = WeakSet()

    def _let_go_after_fork() -> None:
        """A child shares the lock, and would hold it on after its parent had been killed."""
        for file in _lockable:
            if not file.closed:
                with open(os.devnull, "rb") as nothing:
                    os.dup2(nothing.fileno(), file.fileno(), inheritable=False)

    os.register_at_fork(after_in_child=_let_go_after_fork)

    def _lock(file: FileIO) -> bool:
        _lockable.add(file)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _unlock(file: FileIO) -> None:
        fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough if a library has forked in C

    def _make_private(file: FileIO) -> None:
        os.fchmod(file.fileno(), _OWNER_ONLY)

    def _sync_folder(path: str) -> None:
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
