"""Calls that break no rule, and may yet have repeated an effect: the planner asked again."""

from collections.abc import Collection

from harness_impl._log.records import Header
from harness_spec._internal import canonical
from harnesscheck._audit.histories import issued_again, normal
from harnesscheck._audit.log.values import AuditedCall

_UNKNOWN = ("timeout", "interrupted", "cancelled", "internal", "unfinished")


class Suspects:
    def __init__(self, header: Header, idempotent: Collection[str]) -> None:
        self._tools, self._safe = header.tools, idempotent  # a restore may add to the tools
        # By tool and arguments: the call whose outcome is unknown, and the line that said so.
        self._doubts: dict[tuple[str, str], tuple[str, int]] = {}

    def see(self, entry: AuditedCall, line: int) -> str | None:
        """Why the call that has ended on this line is a suspect, if it is one."""
        in_doubt = entry.ending in _UNKNOWN and (entry.unknown or entry.live)
        tool = self._tools.get(entry.tool)
        safe = entry.tool in self._safe or (tool is not None and tool.idempotent)
        if safe or not entry.attempts or not (self._doubts or in_doubt):
            return None
        same = (entry.tool, normal(canonical(entry.arguments)))
        why, since = self._doubts.get(same, ("", 0))
        if repeats := bool(why) and since < entry.line:
            del self._doubts[same]
        if in_doubt:
            self._doubts[same] = f"the call on line {entry.line} ended as {entry.ending}", line
        return issued_again(*same, why) if repeats else None
