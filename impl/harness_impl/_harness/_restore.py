"""What a log says of a session besides the loop's events."""

from collections.abc import Iterator, Mapping

from harness_impl._log import Reader, records
from harness_impl._log.progress import Progress
from harness_impl.gate import Row
from harness_spec import Json, JsonObject
from harness_spec.gate._values import first_denial

_RIDERS = ("attempts", "row")


class Past:
    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.refusals = 0
        self.open: dict[str, Progress] = {}  # requested and not answered, by call id

    def events(self, rest: Iterator[records.Record], reader: Reader) -> Iterator[JsonObject]:
        """The loop's events among the `rest` of the reader's records. All are noted on the way."""
        for record in rest:
            self._note(record)
            if isinstance(record, records.Event):
                yield {name: value for name, value in reader.json.items() if name not in _RIDERS}

    def _note(self, record: records.Record) -> None:
        if isinstance(record, records.ToolCall):
            self.open[record.call] = Progress()
        elif isinstance(record, records.Answer):
            self.open.pop(record.call, None)
            self.rows += [record.row] if record.row else []
        elif isinstance(record, records.AboutACall):
            if fault := _out_of_place(record, self.open.get(record.call)):
                raise ValueError(fault.format(repr(record.call)))
            self.open[record.call].apply(record)
            if isinstance(record, records.GateOutcome):
                self.refusals += first_denial(record.decisions) is not None


def _out_of_place(record: records.Record, call: Progress | None) -> str | None:
    if call is None:
        return "call {} is not open"
    match record:
        case records.GateOutcome() if call.decisions is not None:
            return "call {} already has a verdict"
        case records.AttemptStart() if call.decisions is None or first_denial(call.decisions):
            return "call {} has no verdict that allows it"
        case records.AttemptStart() if call.live or record.attempt != call.attempts + 1:
            return "this attempt of call {} is not the next"
        case records.AttemptError() if not call.live:
            return "no attempt of call {} is under way"
    return None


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
