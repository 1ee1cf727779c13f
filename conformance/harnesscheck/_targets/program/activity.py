"""Whether a tree of processes is doing anything.

Silence is not idleness: on a busy machine a program can be silent for seconds because it waits for
a core. But then one of its threads is runnable, which the kernel tells. A program is idle only if
no thread is runnable or waits for the disk, look after look.
"""

from contextlib import suppress

import psutil

_AT_WORK = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)


class Activity:
    def __init__(self, root: int) -> None:
        self._root = psutil.Process(root)
        self._processes = [self._root]

    def look_for_children(self) -> bool:
        """Whether there are new ones. It reads the whole process table, so it is done sparingly."""
        known = set(self._processes)
        with suppress(psutil.Error):
            self._processes = [self._root, *self._root.children(recursive=True)]
        return not known.issuperset(self._processes)

    def at_work(self) -> bool:
        return any(map(_at_work, self._processes))

    def cpu_seconds(self) -> float:
        total = 0.0
        for process in self._processes:
            with suppress(psutil.Error):
                times = process.cpu_times()
                total += times.user + times.system
        return total


def _at_work(process: psutil.Process) -> bool:
    try:
        if process.status() in _AT_WORK:
            return True
        # On Linux a process's status is that of its first thread, and each thread has an id.
        threads = process.threads()[1:] if psutil.LINUX else []
    except psutil.Error:
        return False
    for thread in threads:
        with suppress(psutil.Error):
            if psutil.Process(thread.id).status() in _AT_WORK:
                return True
    return False
