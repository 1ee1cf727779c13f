"""Facts that no world could record are the adapter's fault: never a verdict, never a traceback."""

import copy
import json
import random
from contextlib import suppress

import pytest

from harness_spec import PARTS, RULES
from harness_spec._codec import ShapeError, decode
from harnesscheck._core.errors import AdapterError
from harnesscheck._core.fact_validator import Impossible
from harnesscheck._core.part import Offer, load_part
from harnesscheck._isolation.pool import Here
from harnesscheck._targets.in_process import InProcess
from harnesscheck._targets.reference import target as reference
from harnesscheck._targets.wire.remote import blaming_the_facts, facts_in
from harnesscheck._verify.settings import Settings
from harnesscheck._verify.verify import verify
from stateful_tests.suite import mutants_of
from tests.wire.support import ROOT, cli, command

OFFERS = InProcess(reference, served=True).offers


def saved_scenarios(name):
    """Each as its set-up, and its steps with their facts."""
    lines = (ROOT / "tests" / "formats" / "wire-1.jsonl").read_bytes().splitlines()
    scenarios = []
    for request, response in zip(*[map(json.loads, lines)] * 2, strict=True):
        params = request["params"]
        if request["method"] == "open":
            scenarios.append((params["part"], params["setup"], []))
        elif request["method"] == "step":
            scenarios[-1][2].append((params["step"], response["result"]["facts"]))
    return [(setup, steps) for part, setup, steps in scenarios if part == name]


def follow(name, setup, steps, offer=None):
    """What the pipeline does with the facts of one scenario."""
    part, offer = load_part(name), offer or OFFERS[name]
    setup = decode(part.setup_shape, setup)
    validator, generator, trace = part.validator(setup, offer), part.generator(setup, offer), []
    for sent, answer in steps:
        step, facts = decode(part.step_shape, sent), facts_in({"facts": answer}, part)
        validator.see(step, facts)
        generator.see(step, facts)
        generator.options()
        trace += facts
    part.judge(setup, offer.features, trace)
    part.narrate(setup, trace)


def altered(name, kind, change):
    """A saved scenario, with its first fact of this kind replaced by `change(fact)`."""
    for setup, steps in saved_scenarios(name):
        for _, facts in steps:
            for at, fact in enumerate(facts):
                if fact["type"] == kind:
                    facts[at : at + 1] = change(fact)
                    return setup, steps
    raise LookupError(kind)


def dropped(fact):
    return []


def doubled(fact):
    return [fact, fact]


def with_(**fields):
    return lambda fact: [{**fact, **fields}]


@pytest.mark.parametrize(
    ("part", "kind", "change", "cause"),
    [
        ("dispatch", "exited", with_(attempt=99), "an attempt exits that never started"),
        ("dispatch", "exited", doubled, "exits twice"),
        ("dispatch", "exited", dropped, "runs on"),
        ("dispatch", "answered", with_(call=99), "a call ends that was never submitted"),
        ("dispatch", "answered", doubled, "a call ends that was answered"),
        ("dispatch", "idle", with_(at=-1), "time runs backwards"),
        ("dispatch", "idle", dropped, "needs one `idle`"),
        ("dispatch", "submitted", dropped, "has no `submitted`"),
        ("dispatch", "submitted", with_(tool="other"), "does not repeat its step"),
        ("dispatch", "started", with_(tool="other"), "not in the set-up"),
        ("dispatch", "started", doubled, "used twice"),
        ("dispatch", "interrupted", with_(attempt=99), "not running"),
        ("dispatch", "cancelled", dropped, "has no `cancelled`"),
        ("gate", "asked", dropped, "`asked` is missing"),
        ("gate", "asked", with_(arguments={}), "with `reply` added"),
        ("gate", "decided", with_(call=0), "this step's call is number 1"),
        ("gate", "dispatched", with_(call=99), "never asked"),
        ("gate", "consulted", with_(gate="whitelist"), "not in the set-up's `custom`"),
        ("gate", "counted", dropped, "missing or out of place"),
        ("loop", "gave", dropped, "has no effect"),
        ("loop", "returned", doubled, "an answer comes to no input"),
        ("loop", "returned", dropped, "ends before its `returned`"),
        ("loop", "returned", with_(at_ms=-1), "time runs backwards"),
        ("loop", "hooked", with_(subscriber=5), "no such subscriber"),
        ("loop", "hooked", with_(act="review"), "this hook's act is"),
        ("loop", "logged", with_(kept=99), "events to keep"),
        ("loop", "planned", with_(steps=[{"name": "mine"}]), "not those of the set-up"),
        ("task", "processed", with_(generation="other"), "does not repeat its step"),
        ("task", "was_read", doubled, "more than one fact"),
        ("agent", "attempt_ended", with_(attempt=99), "not running"),
        ("agent", "attempt_started", with_(attempt=0), "this attempt is number 1"),
        ("agent", "model_asked", dropped, "a reply comes to no request"),
        ("agent", "review_asked", dropped, "a decision comes to no review"),
        ("agent", "waited", with_(ms=-1), "no step waits so"),
        ("agent", "run_ended", doubled, "not under way"),
        ("agent", "run_started", with_(at_ms=-1), "time runs backwards"),
    ],
)
def test_an_impossible_fact_is_named(part, kind, change, cause):
    with pytest.raises(Impossible, match=cause):
        follow(part, *altered(part, kind, change))


def test_on_the_real_clock_a_thread_may_record_a_little_late():
    setup, _ = saved_scenarios("dispatch")[0]
    late = [({"type": "advance", "ms": 0}, [{"type": "idle", "at": at}]) for at in (20, 15)]
    follow("dispatch", setup, late, Offer(real_clock=True))
    with pytest.raises(Impossible, match="time runs backwards, from 20 to 15"):
        follow("dispatch", setup, late)


def garble(steps, pool, rng):
    """Drop, move or borrow one fact, or change one of its fields."""
    facts = rng.choice([facts for _, facts in steps if facts])
    at, other = rng.randrange(len(facts)), copy.deepcopy(rng.choice(pool))
    match rng.randrange(6):
        case 0:
            del facts[at]
        case 1:
            rng.choice(steps)[1].insert(rng.randrange(4), facts.pop(at))
        case 2:
            facts.insert(at, other)
        case _:
            field = rng.choice(list(facts[at]))
            borrowed = [fact[field] for fact in pool if field in fact]
            facts[at][field] = rng.choice([*rng.choices(borrowed, k=6), -1, 10**15, "", None, []])


@pytest.mark.parametrize("rounds", [100, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("part", PARTS)
def test_garbled_facts_are_refused_or_judged_and_never_crash_the_suite(part, rounds):
    rng, scenarios = random.Random(0), saved_scenarios(part)
    pool = [fact for _, steps in scenarios for _, facts in steps for fact in facts]
    judged = 0
    for _ in range(rounds):
        setup, steps = json.loads(json.dumps(rng.choice(scenarios)))
        garble(steps, pool, rng)
        with suppress(ShapeError, Impossible):
            follow(part, setup, steps)
            judged += 1
    assert 0 < judged < rounds


def test_a_fact_that_slips_past_the_validator_and_breaks_the_judge_is_the_adapters_fault():
    part, (setup, _) = load_part("dispatch"), saved_scenarios("dispatch")[0]
    stray = decode(part.fact_shape, {"type": "exited", "at": 0, "attempt": 9, "ending": "returns"})
    with pytest.raises(AdapterError, match="no sense of its facts"), blaming_the_facts():
        part.judge(decode(part.setup_shape, setup), frozenset(), [stray])


class Validated(InProcess):
    def world(self, part, setup, seed):
        world = super().world(part, setup, seed)
        validator, take = part.validator(setup, self.offers[part.name]), world.step

        def step(step):
            validator.see(step, facts := take(step))
            return facts

        world.step = step
        return world


@pytest.mark.slow
@pytest.mark.parametrize("part", PARTS)
def test_no_faulty_target_makes_an_honest_world_look_impossible(part):
    for mutant in mutants_of(part)[::4]:
        settings = Settings((part,), (mutant.rule,), "quick", shard=(0, 1000))  # the fixed cases
        if not RULES[mutant.rule].applies_to(InProcess(mutant.target, True).offers[part].features):
            continue  # it needs what no target behind a pipe is given
        assert verify(Here(Validated(mutant.target, served=True)), "test", settings).parts[0].steps


def test_an_impossible_fact_ends_the_command_with_status_2(tmp_path):
    (tmp_path / "adapter.py").write_text(
        """
import json, sys
exit = {"type": "exited", "at": 0, "attempt": 1, "ending": "returns"}
for request in map(json.loads, sys.stdin):
    step = request["params"].get("step")
    result = {"protocol": 1, "parts": {"dispatch": []}}
    if step:
        del step["turns"]
        result = {"facts": [{**step, "type": "submitted", "at": 0}, exit]}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
    )
    done = cli("verify", "--cmd", command("adapter.py"), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith(
        "harnesscheck: the adapter is at fault: its dispatch facts are impossible: "
        "an attempt exits that never started, in facts[1]"
    )
