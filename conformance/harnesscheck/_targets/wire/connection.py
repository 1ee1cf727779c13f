"""Requests to one process, in lock step, and whose fault it is when one goes wrong."""

import itertools
import sys
from collections.abc import Mapping

from harness_spec import Json, JsonObject
from harnesscheck._core.errors import AbortedRun, AdapterError, Stalled
from harnesscheck._core.text import brief, printable
from harnesscheck._targets.wire.child import Child, Gone
from harnesscheck._targets.wire.messages import MAX_LINE, Code, from_line, request, to_line

_MISHAPS: Mapping[int, type[AbortedRun]] = {Code.LOST: AbortedRun, Code.STALLED: Stalled}
_MAX_MESSAGE = 8000
_LOGS = "standard output is for responses alone, each message on one line; log to standard error"


class WireConnection:
    def __init__(self, command: str, trace: bool) -> None:
        self._trace = trace
        self._numbers = itertools.count(1)
        self._child = Child(command, lambda chunk: self._show("!!!", chunk))

    @property
    def closed(self) -> bool:
        return self._child.killed

    def close(self) -> None:
        self._child.kill()

    def call(self, method: str, params: JsonObject, timeout: float) -> JsonObject:
        """The result. Raises AbortedRun if the process ends or stalls, else AdapterError."""
        number = next(self._numbers)
        line = to_line(request(number, method, params))
        self._show("-->", line)
        try:
            line = self._child.exchange(line, timeout)
        except Gone as gone:
            words = self._child.last_words()
            raise AbortedRun(f"asked `{method}`, the adapter's process {gone}{words}") from None
        response = self._response(line, method)
        if response.get("error") is not None and response.get("id") in (number, None):
            raise self._refusal(response["error"], method)
        if type(response.get("id")) is not int or response["id"] != number:
            wrong = brief(response.get("id"))
            raise self.fault(f"it answered `{method}` with the id {wrong}, not {number}")
        result = response.get("result")
        if not isinstance(result, dict):
            raise self.fault(f"the result of `{method}` must be an object, not {brief(result)}")
        return result

    def fault(self, cause: str) -> AdapterError:
        """Ends the process: nothing more that it says can be trusted."""
        self.close()
        return AdapterError(cause + self._child.last_words())

    def _response(self, line: bytes, method: str) -> JsonObject:
        start = line[:120].decode(errors="replace").rstrip()
        if len(line) > MAX_LINE:
            limit = f"{MAX_LINE // 2**20} MiB"
            raise self.fault(f"it answered `{method}` with a line of over {limit}: {start:.40}")
        self._show("<--", line)
        try:
            response = from_line(line)
        except ValueError as error:
            if not start.lstrip().startswith('{"'):
                raise self.fault(f"it wrote a line that is not JSON: {start}\n{_LOGS}") from None
            raise self.fault(f"it answered `{method}` in broken JSON ({error}): {start}") from None
        if not isinstance(response, dict) or response.get("jsonrpc") != "2.0":
            raise self.fault(f'it wrote a line without "jsonrpc": "2.0": {start}\n{_LOGS}')
        if "method" in response:
            raise self.fault(f"it sent a request, and may only answer: {start}")
        return response

    def _refusal(self, error: Json, method: str) -> Exception:
        match error:
            case {"code": int(code), "message": str(message)} if type(code) is int:
                if code in _MISHAPS:
                    return _MISHAPS[code](message[:_MAX_MESSAGE])
                return self.fault(f"`{method}` gave error {code}: {message[:_MAX_MESSAGE]}")
        return self.fault(f"an error needs a `code` and a `message`: {brief(error, 200)}")

    def _show(self, arrow: str, data: bytes) -> None:
        if self._trace:
            lines = (line.decode(errors="replace") for line in data.splitlines())
            sys.stderr.write("".join(f"{arrow} {printable(line)}\n" for line in lines))
