"""What a log says of a session besides the loop's events."""

from collections.abc import Iterator, Mapping

from harness_impl._harness._calls import Progress
from harness_impl._log import Record
from harness_impl._log._format import EVENTS
from harness_impl.gate import GateDecision, Row
from harness_spec import Json, JsonObject
from harness_spec.gate._values import first_denial

_RIDERS = ("attempts", "row")


class Past:
    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.refusals = 0
        self.open: dict[str, Progress] = {}  # requested and not answered, by call id

    def events(self, records: Iterator[Record]) -> Iterator[JsonObject]:
        """The loop's events among `records`. The rest is noted on the way."""
        for record in records:
            self._note(record)
            if record["type"] in EVENTS:
                yield {name: value for name, value in record.items() if name not in _RIDERS}

    def _note(self, record: Record) -> None:
        match record["type"]:
            case "tool.call":
                self.open[record["call"]] = Progress()
            case "tool.result" | "tool.error":
                self.open.pop(record["call"], None)
                if row := record.get("row"):
                    self.rows.append(Row(int(row["turn"]), row["tool"], int(row["tokens"])))
            case "gate.outcome":
                if self._progress(record).decisions is not None:
                    raise ValueError(f"call {record['call']!r} already has a verdict")
                decisions = self._progress(record).decisions = tuple(
                    GateDecision(d["gate"], d["allowed"], d.get("reason", ""))
                    for d in record["decisions"]
                )
                self.refusals += first_denial(decisions) is not None
            case "attempt.start":
                progress = self._progress(record)
                if progress.decisions is None or first_denial(progress.decisions):
                    raise ValueError(f"call {record['call']!r} has no verdict that allows it")
                if progress.live or record["attempt"] != progress.attempts + 1:
                    raise ValueError(f"this attempt of call {record['call']!r} is not the next")
                progress.attempts, progress.live = progress.attempts + 1, True
            case "attempt.error":
                progress = self._progress(record)
                if not progress.live:
                    raise ValueError(f"no attempt of call {record['call']!r} is under way")
                progress.fail(record["error"], record["message"])

    def _progress(self, record: Record) -> Progress:
        if record["call"] not in self.open:
            raise ValueError(f"call {record['call']!r} is not open")
        return self.open[record["call"]]


def difference(logged: Json, given: Json, place: str) -> str | None:
    """The first setting in which two headers differ."""
    if isinstance(logged, Mapping) and isinstance(given, Mapping):
        found = (
            difference(logged.get(name), given.get(name), f"{place}.{name}")
            for name in {**logged, **given}
        )
        return next(filter(None, found), None)
    if logged == given:
        return None
    return f"{place} is {logged!r:.200} in the log, and {given!r:.200} here"
