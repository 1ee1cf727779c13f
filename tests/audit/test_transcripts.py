"""One set of conversations, written in each of the three dialects."""

import json

import pytest

from tests.audit.spans import CLEAN, FIVE, SUSPECT

UNPAIRED = (1, ["agent.one-result-per-call"], 0)
SEPARATED = (1, ["agent.results-follow-calls"], 0)


def written(dialect, script):
    """`user` and `assistant` speak, `call:a,b` is a reply, `result:a` or `timeout:a` answers."""
    return [entry for word in script.split() for entry in dialect(*word.partition(":")[::2])]


def chat(kind, ids):
    if kind == "call":
        function = {"name": "pay", "arguments": FIVE}
        calls = [{"id": id, "type": "function", "function": function} for id in ids.split(",")]
        return [{"role": "assistant", "content": "Paying.", "tool_calls": calls}]
    if ids:
        return [{"role": "tool", "tool_call_id": ids, "content": kind}]
    return [{"role": kind, "content": "né"}]


def responses(kind, ids):
    if kind == "call":
        call = {"type": "function_call", "name": "pay", "arguments": FIVE}
        calls = [{**call, "call_id": id} for id in ids.split(",")]
        return [{"type": "reasoning", "summary": []}, *calls, *responses("assistant", "")]
    if ids:
        return [{"type": "function_call_output", "call_id": ids, "output": kind}]
    return [{"type": "message", "role": kind, "content": [{"type": "input_text", "text": "né"}]}]


def messages(kind, ids):
    if kind == "call":
        call = {"type": "tool_use", "name": "pay", "input": {"amount": 5}}
        blocks = [*({**call, "id": id} for id in ids.split(",")), {"type": "text", "text": "So."}]
        return [{"role": "assistant", "content": blocks}]
    if ids:
        block = {"type": "tool_result", "tool_use_id": ids, "content": kind}
        return [{"role": "user", "content": [block]}]
    return [{"role": kind, "content": "né"}]


SCRIPTS = {
    "user call:a result:a assistant": CLEAN,
    "user call:a,b result:b result:a user": CLEAN,
    "user call:a result:a call:a result:a": CLEAN,
    "user call:a,a result:a assistant": CLEAN,
    "user call:a,b result:a": CLEAN,
    "result:a assistant user call:b result:b": CLEAN,
    "user call:a user assistant": UNPAIRED,
    "user call:a,b result:a assistant": UNPAIRED,
    "user call:a user call:a result:a": UNPAIRED,
    "user result:a assistant": UNPAIRED,
    "user call:a result:a result:a assistant": UNPAIRED,
    "user call:a user result:a": SEPARATED,
    "user call:a,b result:a assistant result:b": SEPARATED,
    "user call:a timeout:a call:b result:b": SUSPECT,
    "user call:a timeout:a assistant user call:a result:a": SUSPECT,
    "user call:a,a result:a result:a assistant": SUSPECT,
    "user call:a,b timeout:a result:b assistant": CLEAN,
}
each_dialect = pytest.mark.parametrize("dialect", [chat, responses, messages])


@each_dialect
@pytest.mark.parametrize("script", SCRIPTS)
def test_the_verdict_is_the_same_in_each_dialect_and_layout(audit, dialect, script):
    history = written(dialect, script)
    for content in (
        json.dumps(history, indent=2),
        [{"model": "m", "messages": history}],
        [{"input": history}],
        [[history, written(dialect, "user assistant")]],
        history,
    ):
        assert audit(content).verdict == SCRIPTS[script], content


@each_dialect
def test_ids_may_repeat_between_conversations_and_a_fault_names_its_own(audit, dialect):
    good, bad = (written(dialect, s) for s in ("user call:a result:a", "user result:a"))
    found = audit([good, good, {"id": "t-9", "messages": bad}])
    assert found.verdict == UNPAIRED
    assert "line 3, conversation t-9, messages[1]: the result for a answers no call" in found.text
    assert "not shown  agent.at-most-once" in found.text


def test_an_idempotent_tool_is_no_suspect(audit):
    history = written(chat, "user call:a timeout:a call:b result:b")
    assert audit([history], "--idempotent", "pay").verdict == CLEAN


def test_chat_alone_takes_a_second_message_of_the_model_for_a_new_reply(audit):
    script = "user call:a assistant result:a"
    verdicts = [audit([written(d, script)]).verdict for d in (chat, responses, messages)]
    assert verdicts == [SEPARATED, CLEAN, CLEAN]


def test_a_call_that_the_provider_keeps_is_not_missing(audit):
    request = {"previous_response_id": "resp_1", "input": written(responses, "user result:a")}
    assert audit([request]).verdict == CLEAN


def test_a_damaged_message_on_a_line_of_its_own_accuses_nobody(audit):
    lines = [json.dumps(entry) for entry in written(chat, "user call:a result:a assistant")]
    for lost in (1, 2):
        found = audit("\n".join([*lines[:lost], lines[lost][:20], *lines[lost + 1 :]]))
        assert (found.verdict, f"not read: line {lost + 1}: " in found.text) == ((2, [], 0), True)


@pytest.mark.parametrize(
    "entry",
    [
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "a"}}]},
        {"role": "model", "parts": [{"functionCall": {"name": "pay"}}]},
        {"role": "tool", "content": "no id"},
    ],
)
def test_a_history_in_another_dialect_does_not_pass(audit, entry):
    found = audit([[{"role": "user", "content": "Pay."}, entry]])
    assert (found.status, "messages[1]" in found.text) == (2, True)


def test_rows_of_two_conversations_may_alternate(audit):
    history = written(chat, "user call:a result:a assistant")
    rows = [{**entry, "conversation_id": name} for entry in history for name in (1, 2)]
    found = audit(rows)
    assert (found.verdict, found.report["read"]["conversations"]) == (CLEAN, 2)
