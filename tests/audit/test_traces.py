"""What `audit` makes of spans: every case in both orders, and exported twice."""

import json
import random
import re

import pytest

from harnesscheck._cli import main
from tests.audit.spans import (
    CLEAN,
    SUSPECT,
    TWICE,
    USER,
    agent,
    calls,
    chat,
    inference_run,
    otlp,
    result,
    run,
    span,
)

UNIQUE = "call_Zq81xkPw0aLm3TnB7yRd2VcE"
ASK, TURN = chat(1, [USER], calls("c1")), [calls("c1"), result("c1")]
UNPAIRED = (1, ["agent.one-result-per-call"], 0)


def flattened(number, *messages, **more):
    said = {f"llm.input_messages.{n}.message.{k}": v for n, m in enumerate(messages) for k, v in m}
    return span(number, {"openinference.span.kind": "LLM", **said, **more})


FLAT_USER = [("role", "user")]
FLAT_CALL = [
    ("role", "assistant"),
    ("tool_calls.0.tool_call.id", "c1"),
    ("tool_calls.0.tool_call.function.name", "pay"),
]

CASES = {
    "one run": (CLEAN, run(2)),
    "one call runs twice": (TWICE, ASK, run(2), run(3)),
    "twice, and no model span": (TWICE, run(2), run(3)),
    "twice, and no arguments": (TWICE, run(2, arguments=None), run(3, arguments=None)),
    "twice, spelled otherwise": (TWICE, run(2), run(3, arguments={"amount": 5})),
    "twice at once": (TWICE, run(2, end=9), run(3)),
    "twice, from one id twice in a reply": (
        TWICE,
        chat(1, [USER], calls("c1", "c1")),
        run(2),
        run(3),
    ),
    "again after a timeout": (TWICE, run(2, error="httpx.ReadTimeout"), run(3)),
    "again after a cancel": (TWICE, run(2, error="CancelledError"), run(3)),
    "again in a later trace": (TWICE, run(2, conversation="a"), run(3, conversation="a", trace=2)),
    "again, the conversation named on the roots": (
        TWICE,
        *(s for t in (1, 2) for s in (agent(1, "a", trace=t), run(1 + t, parent=1, trace=t))),
    ),
    "a retry inside an outer record": (
        TWICE,
        run(1, end=9),
        inference_run(2, parent=1, error="TimeoutError"),
        inference_run(3, parent=1),
    ),
    "twice, each recorded by two instrumentations": (
        TWICE,
        *(s for n in (2, 4) for s in (run(n), inference_run(n + 1, "c1", start=n))),
    ),
    "a failed run without an id, then its retry": (
        TWICE,
        ASK,
        inference_run(2, error="TimeoutError"),
        inference_run(3, "c1"),
    ),
    "a unique id again, after a request without content": (
        TWICE,
        run(2, UNIQUE),
        chat(3),
        run(4, UNIQUE),
    ),
    "three runs of a call that was issued twice": (
        TWICE,
        ASK,
        run(2),
        chat(3, [USER, *TURN], calls("c1")),
        run(4),
        run(5),
    ),
    "a retry after a transient error": (CLEAN, run(2, error="TransientError"), run(3)),
    "a retry after a failure to connect": (CLEAN, run(2, error="httpx.ConnectTimeout"), run(3)),
    "a rerun in a later trace, after a timeout": (
        SUSPECT,
        run(2, conversation="a", error="TimeoutError"),
        run(3, conversation="a", trace=2),
    ),
    "a call that runs after a kill": (
        SUSPECT,
        agent(8, "a", parent=9),
        chat(1, [USER], calls("c1"), parent=8),
        run(3, conversation="a", trace=2),
    ),
    "a call that runs after a cancel": (
        SUSPECT,
        agent(8, "a", error="CancelledError"),
        chat(1, [USER], calls("c1"), parent=8),
        run(3, conversation="a", trace=2),
    ),
    "a call that runs after a pause": (
        CLEAN,
        agent(8, "a"),
        chat(1, [USER], calls("c1"), parent=8),
        run(3, conversation="a", trace=2),
    ),
    "a retry after some other error": (SUSPECT, run(2, error="ValueError"), run(3)),
    "a new call after a timeout": (SUSPECT, run(2, error="TimeoutError"), run(3, "c2")),
    "a new call after a result that tells of a timeout": (
        SUSPECT,
        run(2, result="Error: the request timed out"),
        run(3, "c2"),
    ),
    "a new call after a timeout, seen in the history alone": (
        SUSPECT,
        chat(1, [USER, calls("c1"), result("c1", "Timeout"), calls("c2"), result("c2")]),
    ),
    "a new call after a result with a timeout setting": (
        CLEAN,
        run(2, result='{"timeout_ms": 300}'),
        run(3, "c2"),
    ),
    "another amount after a timeout": (CLEAN, run(2, error="TimeoutError"), run(3, "c2", "{}")),
    "unknown arguments after a timeout": (
        CLEAN,
        run(2, arguments=None, error="TimeoutError"),
        run(3, "c2", None),
    ),
    "two equal calls": (CLEAN, run(2), run(3, "c2")),
    "runs without ids": (CLEAN, run(2, None), run(3, None)),
    "one id in two traces": (CLEAN, run(2), run(3, trace=2)),
    "one id in two conversations": (CLEAN, run(2, conversation="a"), run(3, conversation="b")),
    "one id under two agents": (CLEAN, agent(1), run(2, parent=1), agent(3), run(4, parent=3)),
    "one id with other arguments": (CLEAN, run(2), run(3, arguments="{}")),
    "the model issues an id again": (
        CLEAN,
        ASK,
        run(2),
        chat(3, [USER, *TURN], calls("c1")),
        run(4),
    ),
    "the same, and that span is lost": (CLEAN, ASK, run(2), run(4), chat(5, [USER, *TURN, *TURN])),
    "the same, without content": (CLEAN, chat(1), run(2, "c1", None), chat(3), run(4, "c1", None)),
    "nested": (CLEAN, run(1, end=9), span(2, {}, parent=1), run(3, parent=2)),
    "nested, with the span between them lost": (CLEAN, run(1, end=9), run(3, parent=2)),
    "side by side from two instrumentations": (CLEAN, run(2), inference_run(3, "c1", start=2.1)),
    "parents in a circle": (CLEAN, span(1, {}, parent=2), span(2, {}, parent=1), run(3, parent=1)),
    "a call with no result": (UNPAIRED, chat(1, [USER, calls("c1"), USER])),
    "the same fault in two requests": (
        UNPAIRED,
        *(chat(n, [USER, calls("c1"), USER]) for n in (1, 2)),
    ),
    "a result with no call": (UNPAIRED, chat(1, [USER, result("c1")])),
    "a message before the result": (
        (1, ["agent.results-follow-calls"], 0),
        chat(1, [USER, calls("c1"), USER, result("c1")]),
    ),
    "a history that is cut short": (
        CLEAN,
        span(1, {"gen_ai.operation.name": "chat", "gen_ai.input.messages": '[{"role": "ass'}),
    ),
    "a history as structured values": (
        UNPAIRED,
        span(1, {"gen_ai.operation.name": "chat", "gen_ai.input.messages": [USER, result("c1")]}),
    ),
    "a flattened call with no result": (UNPAIRED, flattened(1, FLAT_USER, FLAT_CALL, FLAT_USER)),
    "the same, at the attribute limit": (
        CLEAN,
        flattened(1, FLAT_USER, FLAT_CALL, FLAT_USER, **{str(n): n for n in range(122)}),
    ),
    "the same, with the result in the raw request": (
        CLEAN,
        flattened(1, FLAT_USER, FLAT_CALL, FLAT_USER, **{"input.value": '{"tool_use_id": "c1"}'}),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_is_right_in_any_order_and_exported_twice(audit, name):
    expected, *spans = CASES[name]
    assert audit([otlp(*spans)]).verdict == expected
    doubled = random.Random(0).sample(spans * 2, len(spans) * 2)
    assert audit([otlp(span) for span in doubled]).verdict == expected
    assert audit([otlp(*reversed(spans))]).verdict == expected


def test_a_violation_names_its_trace_its_span_and_the_run_before(audit):
    found = audit([otlp(run(2, conversation="a")), otlp(run(3, conversation="a"))])
    assert (
        f"violated  agent.at-most-once (MUST)\n    line 2, conversation a, trace {1:032x}, "
        f'span {3:016x}: the call c1 to pay {{"amount":5}} ran 2 times: again after span {2:016x}'
    ) in found.text
    place = {"file": "input", "line": 2, "conversation": "a", "span": f"{3:016x}"}
    assert place.items() <= found.report["violations"][0].items()


def test_a_flag_or_the_settings_make_a_tool_idempotent(audit, tmp_path):
    twice = [otlp(run(2), run(3))]
    assert audit(twice, "--idempotent", "other").verdict == TWICE
    assert audit(twice, "--idempotent", "pay", "--idempotent", "other").verdict == CLEAN
    (tmp_path / "pyproject.toml").write_text('[tool.harnesscheck]\nidempotent = ["pay"]')
    assert audit(twice).verdict == CLEAN


@pytest.mark.parametrize(("amount", "verdict"), [("5.0", TWICE), ("5e0", TWICE), ("5.5", CLEAN)])
def test_a_number_is_the_same_however_it_is_written(audit, amount, verdict):
    again = run(3, arguments=f'{{"amount": {amount}}}')
    assert audit([otlp(run(2), again)]).verdict == verdict


def test_an_agent_toml_says_which_tools_are_idempotent(audit, tmp_path, capsys):
    twice = [otlp(run(2), run(3))]
    tool = "[tools.{}]\nidempotent = {}\nmcp = true\nexamples = [{{ order = 1 }}]\n"
    for name, pay in (("safe", "true"), ("unsafe", "false")):
        tools = tool.format("pay", pay) + tool.format("mail", "false")
        (tmp_path / f"{name}.toml").write_text(f'command = "agent {{prompt}}"\n{tools}')
    assert audit(twice).verdict == TWICE
    assert main(["audit", "safe.toml", "input"]) == 0
    (tmp_path / "pyproject.toml").write_text('[tool.harnesscheck]\ntarget = "safe.toml"')
    assert audit(twice).verdict == CLEAN
    assert main(["audit", "input", "unsafe.toml"]) == 1
    assert main(["audit", "safe.toml"]) == main(["audit", "input", "lost.toml"]) == 2
    assert re.search(r"(?s)name what to audit.*cannot read lost.toml", capsys.readouterr().err)


def test_missing_evidence_is_named_and_is_no_pass(audit):
    found = audit([otlp(chat(1), run(2, None, None), run(3, None, None))])
    assert "not shown  agent.one-result-per-call" in found.text
    assert "1 request to a model had no whole history" in found.text
    assert "could not be told from a new call" in found.text
    assert {"agent.limits-hold", "agent.results-follow-calls"} <= {*found.report["not_shown"]}
    assert audit([otlp(chat(1))]).report["verdict"] == "nothing to judge"


def test_spans_of_no_tool_and_no_model_do_not_pass(audit):
    found = audit([otlp(span(1, {"http.request.method": "GET"}))])
    assert (found.status, "no span is a tool's or a model's" in found.text) == (2, True)


def test_text_from_a_span_cannot_forge_a_line_of_the_report(audit):
    forged = "\x1b[2J\npassed: \ud800"
    found = audit([otlp(*(run(n, forged, forged, forged, forged) for n in (2, 3)))])
    assert (found.verdict, "\x1b" in found.text, "\npassed" in found.text) == (TWICE, False, False)


@pytest.mark.parametrize("odd", [None, 7, -1e400, "x", "=", [], [7], {}, {"key": []}])
def test_a_field_of_the_wrong_type_costs_at_most_its_own_span(audit, odd):
    def damaged(value):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            was, value[key] = value[key], odd
            yield
            value[key] = was
            if isinstance(was, dict | list):
                yield from damaged(was)

    victims = otlp(run(7, trace=2, parent=1, error="E"), chat(8, [USER], calls("c1"), trace=3))
    lines = [json.dumps(victims) for _ in damaged(victims)]
    found = audit("\n".join([*lines, json.dumps(otlp(run(2), run(3)))]))
    assert found.report["violations"][-1]["trace"] == f"{1:032x}"
