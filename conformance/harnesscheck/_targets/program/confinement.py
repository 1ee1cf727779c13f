"""Keeps a program whose real tools are called from connecting to anything but the suite.

Linux's Landlock lets an unprivileged thread give up TCP connections to all but some ports. What
that thread then starts is bound in the same way, in any language, and cannot undo it. See
landlock(7). It goes by port alone, and leaves UDP and Unix sockets as they are.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_T = TypeVar("_T")

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the system calls' numbers
_GET_VERSION, _FIRST_VERSION_WITH_TCP = 1, 4  # that of Linux 6.7
_CONNECT_TCP, _PORT_RULE = 1 << 1, 2
_PR_SET_NO_NEW_PRIVS = 38


def available() -> bool:
    try:
        return (
            sys.platform == "linux"
            and _call("syscall", _CREATE_RULESET, 0, 0, _GET_VERSION) >= _FIRST_VERSION_WITH_TCP
        )
    except OSError:
        return False


def confined(start: Callable[[], _T], ports: Collection[int]) -> _T:
    """Call `start` in a thread of its own, so that the suite's other threads stay free."""

    def give_up_and_start() -> _T:
        _give_up_all_but(ports)
        return start()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(give_up_and_start).result()


def _give_up_all_but(ports: Collection[int]) -> None:
    restricted = struct.pack("QQ", 0, _CONNECT_TCP)  # of files nothing; of the network, this
    ruleset = _call("syscall", _CREATE_RULESET, restricted, len(restricted), 0)
    try:
        for port in ports:
            rule = struct.pack("QQ", _CONNECT_TCP, port)
            _call("syscall", _ADD_RULE, ruleset, _PORT_RULE, rule, 0)
        _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        _call("syscall", _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _call(function: str, *arguments: int | bytes) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = ctypes.CDLL(None, use_errno=True)[function](*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
