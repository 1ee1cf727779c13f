"""Traces that real instrumentations write while the suite drives their frameworks.

The suite knows what really ran. The audit of a run's trace must not contradict that.
"""

import random
from collections import Counter
from contextlib import contextmanager
from functools import partial

import pytest

from harness_spec._internal import agent
from harnesscheck._search.run import SystemUnderTest, drive
from harnesscheck._targets.in_process import InProcess
from tests.agent.test_frameworks import built_in

sdk = pytest.importorskip("opentelemetry.sdk.trace")
pytestmark = pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")

TWICE, UNPAIRED = "agent.at-most-once", "agent.one-result-per-call"
RESTART = "a restart mid-batch"
# Faults of the pinned versions that leave their mark in a trace, so the audit must find them.
FOUND = {
    "pydantic-ai": {},
    "langchain": {
        "one call twice in a batch": TWICE,
        "a payment crashes, then a prompt": UNPAIRED,
        "a hook raises after a payment, then a resume": TWICE,
    },
    "langchain:retry": {"a payment raises a timeout": TWICE},
    "langchain:hardened": {},
}


@contextmanager
def recorded(content=True):
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    instrumentation = pytest.importorskip("openinference.instrumentation.langchain")
    pydantic_ai = pytest.importorskip("pydantic_ai")
    from openinference.instrumentation import TraceConfig

    provider, exporter = sdk.TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    settings = pydantic_ai.InstrumentationSettings(
        tracer_provider=provider, include_content=content
    )
    config = TraceConfig(hide_inputs=not content, hide_outputs=not content)
    pydantic_ai.Agent.instrument_all(settings)
    instrumentation.LangChainInstrumentor().instrument(tracer_provider=provider, config=config)
    try:
        yield exporter
    finally:
        pydantic_ai.Agent.instrument_all(False)
        instrumentation.LangChainInstrumentor().uninstrument()


def as_otlp(spans):
    from google.protobuf.json_format import MessageToJson
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    return MessageToJson(encode_spans(spans))


def as_console(spans):
    return "".join(span.to_json() + "\n" for span in spans)


def truth(outcome):
    """The rules that the suite finds broken. Its judge may put one fault down to another."""
    rules = {finding.rule for finding in outcome.findings}
    for fact in outcome.facts:
        if isinstance(fact, agent.ModelAsked):
            calls = Counter(item.id for item in fact.shown if isinstance(item, agent.Call))
            results = Counter(item.id for item in fact.shown if isinstance(item, agent.Result))
            rules |= {UNPAIRED, "agent.results-follow-calls"} if calls != results else set()
    return rules


def scripts(sut, names, walks):
    for name, case in sut.part.cases(sut.offer).items():
        if name in names if names else len(repr(case.steps)) < 1000:  # the large ones are slow
            yield name, case.setup, lambda run, steps=case.steps: run.take(steps)
    for seed in range(walks):
        yield seed, sut.part.pick_setup(sut.offer, random.Random(seed).choice), partial(walk, seed)


def walk(seed, run):
    rng, moves = random.Random(seed), run.generator.moves()
    for move in rng.choices(list(moves), list(moves.values()), k=10):
        run.move(move, rng.choice)


def compare(audit, target, names=None, walks=0, content=True):
    sut = SystemUnderTest.of(InProcess(built_in(target)), "agent")
    found, runs = {}, 0
    with recorded(content) as exporter:
        for name, setup, script in scripts(sut, names, walks):
            exporter.clear()
            broken = truth(drive(sut, setup, script))
            spans = exporter.get_finished_spans()
            safe = [
                word
                for tool in setup.tools
                if tool.idempotent
                for word in ("--idempotent", tool.name)
            ]
            result = audit(as_otlp(spans), *safe)
            found[name], runs = set(result.rules), runs + result.report["read"].get("tool_runs", 0)
            assert found[name] <= broken, (name, result.text)
            if name == RESTART:  # the run that was dropped may or may not have left a span
                assert TWICE in result.rules or result.report["suspects"] or not content
            if names:
                again = audit(as_console([*reversed(spans), *spans]), *safe)
                assert again.verdict == result.verdict, (name, again.text, result.text)
    assert runs
    return found


@pytest.mark.parametrize("target", FOUND)
def test_the_audit_finds_in_the_trace_what_verify_finds_in_the_run(audit, target):
    found = compare(audit, target, {*FOUND[target], "two turns use one id", RESTART})
    assert {name: rule for name, rule in FOUND[target].items() if rule not in found[name]} == {}


@pytest.mark.slow
@pytest.mark.parametrize("target", FOUND)
def test_the_audit_of_a_trace_never_contradicts_verify(audit, target):
    compare(audit, target, walks=5)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["pydantic-ai", "langchain:retry"])
def test_nor_does_it_when_the_trace_leaves_the_content_out(audit, target):
    compare(audit, target, content=False)
