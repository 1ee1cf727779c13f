"""A server's result as one value, with what a model can read ahead of what it cannot."""

import json
from contextlib import suppress

from mcp import types

from harness_spec import Json


def value_of(result: types.CallToolResult) -> Json:
    """Text if all of it is text, and otherwise the list of its blocks."""
    structured: Json = result.structured_content
    if not result.content:
        return structured
    texts = [block for block in result.content if isinstance(block, types.TextContent)]
    others = [block for block in result.content if not isinstance(block, types.TextContent)]
    if structured is not None and not _is_repeated(structured, result.content):
        texts.append(types.TextContent(text=json.dumps(structured, ensure_ascii=False)))
    if not others:
        return "\n".join(block.text for block in texts)
    # Truncation takes the end, and one image can fill the whole cap.
    return [_as_json(block) for block in (*texts, *sorted(others, key=_is_binary))]


def _is_repeated(structured: Json, content: list[types.ContentBlock]) -> bool:
    """Servers are asked to repeat it as JSON text, and the Python SDK wraps it in `result`."""
    wrapped = isinstance(structured, dict) and list(structured) == ["result"]
    meant = structured["result"] if isinstance(structured, dict) and wrapped else structured
    if any(_says(block, structured) or _says(block, meant) for block in content):
        return True
    is_one_block_each = isinstance(meant, list) and len(meant) == len(content)
    return isinstance(meant, list) and is_one_block_each and all(map(_says, content, meant))


def _says(block: types.ContentBlock, value: Json) -> bool:
    if not isinstance(block, types.TextContent):
        return _as_json(block) == _without_nulls(value)
    with suppress(ValueError, RecursionError):
        if json.loads(block.text) == value:
            return True
    return block.text == value


def _without_nulls(value: Json) -> Json:
    if not isinstance(value, dict):
        return value
    return {name: _without_nulls(item) for name, item in value.items() if item is not None}


def _is_binary(block: types.ContentBlock) -> bool:
    if isinstance(block, types.EmbeddedResource):
        return isinstance(block.resource, types.BlobResourceContents)
    return isinstance(block, types.ImageContent | types.AudioContent)


def _as_json(block: types.ContentBlock) -> Json:
    return block.model_dump(mode="json", by_alias=True, exclude_none=True)
