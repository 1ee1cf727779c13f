"""Message histories of OpenAI Chat, OpenAI Responses and Anthropic Messages.

A file may hold a list of messages, an object with `messages` (or `input` and `output`), one of
those on each line, or one message on each line. A conversation is named by its line, and by its
`id`, `conversation_id`, `thread_id` or `session_id`; messages that carry one of the last three are
grouped by it.
"""

from collections.abc import Collection, Sequence

from harness_spec import Json
from harnesscheck._audit import histories
from harnesscheck._audit.results import InputPlace, Results
from harnesscheck._dialects import chat, messages, responses
from harnesscheck._dialects.history import Item, Malformed, ToolCall, member

_ITEM_TYPES = ("_call", "_call_output", "reasoning", "item_reference")  # endings, in Responses
_CONVERSATION = ("conversation_id", "thread_id", "session_id")


def is_message(value: Json) -> bool:
    if not isinstance(value, dict):
        return False
    return "role" in value or str(value.get("type")).endswith(_ITEM_TYPES)


def entries_of(value: Json) -> Sequence[Json] | None:
    """The list of messages that this value is, or holds."""
    if isinstance(value, list):
        return value if any(map(is_message, value)) else None
    if not isinstance(value, dict):
        return None
    if isinstance(found := value.get("messages"), list):
        return found if not found or any(map(is_message, found)) else None
    lists = (value.get("input"), value.get("output"))
    return entries_of([entry for part in lists if isinstance(part, list) for entry in part])


def audit(
    value: Json,
    entries: Sequence[Json],
    place: InputPlace,
    idempotent: Collection[str],
    found: Results,
) -> None:
    """Raises Malformed."""
    whole = _name(value, *_CONVERSATION, "id", "custom_id")
    parts: dict[str, list[Json]] = {}  # the rows of a table of messages each name their own
    for entry in entries:
        whole = _name(entry, *_CONVERSATION) or whole
        parts.setdefault(whole, []).append(entry)
    for name, part in (parts or {whole: []}).items():
        _conversation(value, part, place._replace(conversation=name), idempotent, found)


def _name(value: Json, *keys: str) -> str:
    names = (value[key] for key in keys if key in value) if isinstance(value, dict) else ()
    return next((str(name) for name in names if isinstance(name, str | int)), "")


def _conversation(
    value: Json,
    entries: Sequence[Json],
    place: InputPlace,
    idempotent: Collection[str],
    found: Results,
) -> None:
    history, merges = _read(entries)
    # The provider keeps what such an id stands for, and a call may be among that.
    partial = member(value, "previous_response_id") or "item_reference" in _types(entries)
    for fault in histories.faults(history, sent=False, merges=merges):
        if not (partial and fault.kind is histories.Kind.NO_CALL):
            found.violations.add(place._replace(message=fault.position), fault.text, fault.rule)
    for position, text in histories.suspects(history, idempotent):
        found.suspects.add(place._replace(message=position), text)
    calls = sum(isinstance(item, ToolCall) for item in history)
    found.counts.update({"conversation": 1, "tool call": calls})
    found.checked.update(dict.fromkeys((histories.ONE_RESULT, histories.RESULTS_FOLLOW), calls))


def _read(entries: Sequence[Json]) -> tuple[list[Item], bool]:
    """The history, and whether its provider joins the model's messages in a row into one reply."""
    objects = [entry for entry in entries if isinstance(entry, dict)]
    if any("tool_calls" in entry or entry.get("role") == "tool" for entry in objects):
        return chat.history(entries), False
    if any("role" not in entry for entry in objects):
        return responses.history(entries), True
    for at, entry in enumerate(objects):
        blocks = content if isinstance(content := entry.get("content"), list) else []
        # Read as it stands, such a history would pass for one without calls.
        if "parts" in entry or entry.get("function_call") or None in _types(blocks):
            raise Malformed(f"messages[{at}] is in none of the three dialects")
    return messages.history(entries), True


def _types(entries: Sequence[Json]) -> list[Json]:
    return [entry.get("type") for entry in entries if isinstance(entry, dict)]
