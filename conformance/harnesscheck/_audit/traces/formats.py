"""Spans as OTLP JSON and as the Python SDK's console exporter writes them."""

import base64
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple, TypeAlias

from harness_spec import Json
from harnesscheck._dialects.history import member

# JSON that is taken to have an exporter's shape. Checking each field first would cost more than
# parsing it, so a wrong shape shows as one of MISSHAPEN, which costs that span alone.
Unchecked: TypeAlias = Any
MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)

# The lists that lead to spans. Tempo says `batches`; the fourth is OTLP's earlier name for scopes.
LISTS = ("resourceSpans", "batches", "scopeSpans", "instrumentationLibrarySpans", "spans")
_SDK_LIMIT = 128  # attributes of a span
_ERROR = (2, "2", "STATUS_CODE_ERROR", "ERROR")


class Exported(NamedTuple):
    trace: str  # ids are in hexadecimal, whichever way they were written
    id: str
    parent: str
    attributes: Mapping[str, Json]
    body: Unchecked  # the rest is read only if the span is a tool's or a model's


def holds_spans(value: Json) -> bool:
    if not isinstance(value, dict):
        return False
    if "spanId" in value or member(value, "context", "span_id") is not None:
        return True
    return "traceID" not in value and any(isinstance(value.get(key), list) for key in LISTS)


def spans_in(value: Unchecked) -> Iterator[Unchecked]:
    """Whatever stands where a span should."""
    if not isinstance(value, dict) or "spanId" in value or "context" in value:
        yield value
        return
    for key in LISTS:
        if isinstance(members := value.get(key), list):
            yield from members if key == "spans" else (s for m in members for s in spans_in(m))
        elif members is not None:
            yield members


def exported(span: Unchecked) -> Exported:
    if "context" in span:
        ids = span["context"]["trace_id"], span["context"]["span_id"], span.get("parent_id")
        attributes = {**(span.get("attributes") or {})}
    else:
        ids = span["traceId"], span["spanId"], span.get("parentSpanId")
        attributes = _attributes(span)
    trace, id, parent = ids[0].lower(), ids[1].lower(), (ids[2] or "").lower()
    if len(trace) != 32:
        trace, id, parent = _hex(ids[0]), _hex(ids[1]), _hex(ids[2] or "")
    if not trace.strip("0") or not id.strip("0"):
        raise ValueError("it has no id")
    return Exported(trace, id, parent if parent.strip("0") else "", attributes, span)


def times(span: Unchecked) -> tuple[int, int]:
    """Its start and its end, in microseconds: the console exporter has no finer unit."""
    if "context" in span:
        start, end = (_microseconds(span.get(key)) for key in ("start_time", "end_time"))
    else:
        start = (int(span.get("startTimeUnixNano") or 0) + 500) // 1000
        end = (int(span.get("endTimeUnixNano") or 0) + 500) // 1000
    return start, max(start, end)


def failure(span: Exported) -> tuple[str, str] | None:
    """The type and the message of the error in which the span ended. Either may be empty."""
    status, kind = span.body.get("status") or {}, span.attributes.get("error.type")
    if status.get("code", status.get("status_code")) not in _ERROR and not kind:
        return None
    message = status.get("message") or status.get("description") or ""
    for event in span.body.get("events") or ():
        if event.get("name") == "exception":
            said = event.get("attributes") or {} if "context" in span.body else _attributes(event)
            kind = said.get("exception.type") or kind
            message = said.get("exception.message") or message
    return str(kind or ""), str(message).partition("Traceback (most recent")[0]


def may_lack_attributes(span: Exported) -> bool:
    """Past its limit the SDK drops attributes. OTLP counts those; the console exporter does not."""
    count, silent = len(span.attributes), "context" in span.body
    full = count == _SDK_LIMIT or (silent and count > _SDK_LIMIT)
    return full or int(span.body.get("droppedAttributesCount") or 0) > 0


def _attributes(owner: Unchecked) -> dict[str, Json]:
    return {
        pair["key"]: (value := pair.get("value") or {}).get("stringValue") or _plain(value)
        for pair in owner.get("attributes") or ()
    }


def _plain(value: Unchecked) -> Json:
    """An OTLP AnyValue."""
    for kind, held in value.items():
        if kind == "arrayValue":
            return [_plain(item) for item in held.get("values") or ()]
        if kind == "kvlistValue":
            return _attributes({"attributes": held.get("values")})
        scalar: Json = int(held) if kind == "intValue" else held
        return scalar
    return None


def _hex(id: str) -> str:
    if id.endswith("="):  # protobuf's own JSON printer uses base64
        return base64.b64decode(id).hex()
    return id.lower().removeprefix("0x")


def _microseconds(time: str | None) -> int:
    return round(datetime.fromisoformat(time).timestamp() * 1e6) if time else 0
