"""Each dialect against its provider's official SDK, and the readers on what clients really send."""

import json
import shlex
import sys

import jsonschema
import pytest

from harness_spec._internal.agent import Call, Result, Stop, trace
from harnesscheck._dialects import chat, gemini, messages, responses
from harnesscheck._dialects.history import Malformed, Message, ToolCall, ToolResult
from harnesscheck._targets.program import cases
from harnesscheck._targets.program.answers import plain_answer
from harnesscheck.agent._kit import call
from tests.program.support import HERE, gemini_python, program

NAMES = {
    "chat": "OpenAI Chat Completions",
    "responses": "OpenAI Responses",
    "messages": "Anthropic Messages",
    "gemini": "Gemini",
}


@pytest.mark.slow
@pytest.mark.parametrize("manner", ["streamed", "whole"])
@pytest.mark.parametrize("dialect", NAMES)
def test_a_program_on_the_official_sdk_is_judged(dialect, manner):
    python = gemini_python() if dialect == "gemini" else sys.executable
    words = [python, str(HERE / "sdk_agent.py"), dialect, manner, "{prompt}", "retries"]
    with program(shlex.join(words)) as tried:
        assert (tried.profile.dialect, tried.profile.streams) == (
            NAMES[dialect],
            manner == "streamed",
        )
        calls = [call("pay", 1, 1250), call("read", 2)]
        pieces = cases.in_pieces(calls, 2, tried.profile.interleaves)
        outcome = tried.play(trace.Prompt(), trace.FailRequest(429), pieces, trace.EndStream())
        if dialect == "gemini":  # its SDK does not retry
            assert outcome.facts[-1] == trace.RunEnded(0, "exit status 1")
            outcome = tried.play(trace.Prompt(), pieces, trace.EndStream())
        shown = [f.shown for f in outcome.facts if isinstance(f, trace.ModelAsked)][-1]
        assert [item for item in shown if isinstance(item, Call)] == calls
        results = [item for item in shown if isinstance(item, Result)]
        assert [(r.id, f"receipt-{r.id[-1]}." in r.text) for r in results] == [
            ("call_1", True),
            ("call_2", True),
        ]
        assert outcome.facts[-1] == trace.RunEnded(0) and not outcome.findings
        assert "agent.at-most-once" in tried.broken("a payment times out")
        if tried.profile.streams:
            for stop in (Stop.CUT, Stop.ERROR):  # the SDK must take each for a failure
                facts = tried.play(
                    trace.Prompt(), cases.whole(calls[0]), trace.EndStream(stop)
                ).facts
                assert not any(isinstance(fact, trace.AttemptStarted) for fact in facts), stop


def test_chat_history():
    function = {"name": "pay", "arguments": '{"amount": 12'}
    assert chat.history(
        [
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "Pay."}]},
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": "a", "function": function}],
            },
            {"role": "tool", "tool_call_id": "a", "content": "paid"},
        ]
    ) == [
        Message("system", "Be brief.", 0),
        Message("user", "Pay.", 1),
        ToolCall("a", "pay", '{"amount": 12', 2),
        ToolResult("a", "paid", 3),
    ]


def test_messages_history_keeps_the_order_of_blocks():
    result = {
        "type": "tool_result",
        "tool_use_id": "a",
        "content": [{"text": "no"}],
        "is_error": True,
    }
    use = {"type": "tool_use", "id": "a", "name": "pay", "input": {"to": "Zoë"}}
    assert messages.history(
        [
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "..."}, use]},
            {"role": "user", "content": [{"type": "text", "text": "Wait."}, result]},
        ]
    ) == [
        ToolCall("a", "pay", '{"to": "Zoë"}', 0),
        Message("user", "Wait.", 1),
        ToolResult("a", "no", 1, is_error=True),
    ]


def test_gemini_results_without_ids_answer_the_calls_of_their_name_in_order():
    calls = [{"functionCall": {"name": name}} for name in ("pay", "read", "pay")]
    results = [{"function_response": {"name": n, "response": {}}} for n in ("read", "pay", "pay")]
    items = gemini.history([{"role": "model", "parts": calls}, {"parts": results}])
    assert [item.id for item in items] == ["0.0", "0.1", "0.2", "0.1", "0.0", "0.2"]


def test_responses_spell_out_what_a_client_only_refers_to():
    store, first = responses.Store(), {"model": "m", "input": "Pay."}
    writer = responses.Writer(responses.request(first), 1)
    store.keep(first, writer)
    writer.call(ToolCall("a", "pay", "{}", namespace="bank"))
    output = {"type": "function_call_output", "call_id": "a", "output": "paid"}
    reference = {"type": "item_reference", "id": writer.output()[0]["id"]}
    for later in (
        {"previous_response_id": writer.id, "input": [output]},
        {"input": [{"role": "user", "content": "Pay."}, reference, output]},
    ):
        assert responses.request(store.expanded(later)).history == (
            Message("user", "Pay.", 0),
            ToolCall("a", "pay", "{}", 1, "bank"),
            ToolResult("a", "paid", 2),
        )
    with pytest.raises(Malformed, match="resp_9"):
        store.expanded({"previous_response_id": "resp_9"})


@pytest.mark.parametrize(
    ("read", "history", "where"),
    [
        (chat.history, "text", "messages must be a list"),
        (chat.history, [{"role": "tool"}], r"messages\[0\].tool_call_id"),
        (chat.history, [{"role": "robot"}], "unknown role"),
        (messages.history, [{"role": "user", "content": [3]}], r"content\[0\] must be an object"),
        (responses.history, [{"type": "function_call"}], r"input\[0\].call_id"),
        (gemini.history, [{"parts": [{"functionCall": {"args": {}}}]}], "functionCall.name"),
    ],
)
def test_a_malformed_history_is_refused_with_the_place(read, history, where):
    with pytest.raises(Malformed, match=where):
        read(history)


def test_a_side_request_gets_an_answer_that_fits_its_schema():
    fields = {
        "route": {"enum": ["billing", "other"]},
        "score": {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        "count": {"type": "integer", "minimum": 5},
        "tags": {"type": "array", "minItems": 2, "items": {"type": "string", "maxLength": 3}},
        "tree": {"$ref": "#/$defs/tree"},
    }
    child = {"anyOf": [{"$ref": "#/$defs/tree"}, {"type": "null"}]}
    tree = {"type": "object", "properties": {"child": child}, "required": ["child"]}
    schema = {"properties": fields, "required": list(fields), "$defs": {"tree": tree}}
    jsonschema.validate(json.loads(plain_answer(schema)), schema)
