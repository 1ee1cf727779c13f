"""What a session meets in production: further messages, deploys, reviewers and async hooks."""

import asyncio
import json
from dataclasses import replace

import pytest

from harness_impl import (
    Allow,
    Call,
    Edit,
    Harness,
    HookAbort,
    HookReview,
    IllegalInput,
    Limits,
    LogError,
    Plan,
    Policy,
    Reject,
    Tool,
    pending_review,
)
from harness_impl.gate import PerToolBudget, Regex, Whitelist
from harness_impl.loop import Loop, ScriptedPlanner
from harness_spec.loop import Topic
from harnesscheck._cli import main
from tests.harness.support import Bank, Session, lines_of, pay, step

run = asyncio.run


@pytest.fixture
def log(tmp_path):
    return tmp_path / "session.jsonl"


def review(occasion):
    if occasion.call.tool == "pay":
        raise HookReview("a payment")


def audited(log):
    return main(["audit", str(log)])


CHAT = ([step(pay(1))], Plan(answer="paid"), [step(pay(2))], Plan(answer="paid again"))


def test_a_conversation_goes_on_with_a_second_message_and_after_a_restore(log):
    first = Session(*CHAT, log=log)
    assert run(first.harness.run("pay 1")).answer == "paid"
    second = Session(*CHAT, log=log, make=Harness.restore)
    result = run(second.harness.follow_up("now pay 2"))
    assert (result.answer, result.ending, result.used.tool_calls) == ("paid again", "goal_met", 2)
    told = [(past.plan.answer, past.follow_up) for past in second.planner.requests[-1].history]
    assert told == [(None, None), ("paid", "now pay 2"), (None, None)]
    assert second.bank.entries == [("pay", 2)]
    assert second.bank.keys != first.bank.keys
    assert Session(*CHAT, log=log, make=Harness.restore).harness.pending == result
    assert audited(log) == 0


def test_a_second_message_renews_no_budget_and_inherits_no_error(log):
    plans = [step(Call("nothing"))], *CHAT[1:]
    session = Session(*plans, log=log, limits=Limits(tool_calls=1))
    assert run(session.harness.run("go")).ending == "finished_with_errors"
    assert run(session.harness.follow_up("pay 2")).reason == "budget_exceeded"
    assert run(session.harness.resume(extend=Limits(tool_calls=1))).ending == "goal_met"
    assert audited(log) == 0


def test_the_audit_holds_a_second_message_to_the_first_ones_budget(log):
    session = Session(*CHAT, log=log, limits=Limits(tool_calls=2))
    run(session.harness.run("pay 1"))
    run(session.harness.follow_up("pay 2"))
    log.write_text(log.read_text().replace('"tool_calls":2', '"tool_calls":1'))
    assert audited(log) == 1


def test_only_a_session_that_has_answered_takes_a_message():
    harness = Session(*CHAT).harness
    harness.on("before_tool_call", review)
    for move in (lambda: run(harness.run("pay")), harness.close, lambda: None):
        with pytest.raises(IllegalInput, match="has given its answer"):
            run(harness.follow_up("fresh, paused or closed"))
        move()


class Deployed:
    """One release of a program whose payments need a review."""

    PLANS = [step(pay(5))], [step(Call("mail"))]

    def __init__(self, log, tools=lambda tools: tools, gates=(), hooks=(review,), **restore):
        self.bank, planner = Bank(), ScriptedPlanner(*self.PLANS)
        make = Harness.restore if log.exists() else Harness
        self.harness = make(
            planner, tools(self.bank.tools), Policy(gates=gates), log=log, **restore
        )
        for hook in hooks:
            self.harness.on("before_tool_call", hook)

    def start(self):
        assert run(self.harness.run("pay")).reason == "review"

    def approve(self):
        return run(self.harness.resume(decision=Allow("1.1.1", by="finance")))


def with_mail(tools, idempotent=False):
    paying, reading = tools
    return [
        replace(paying, timeout=5),
        reading,
        Tool("mail", paying.handler, idempotent=idempotent),
    ]


def test_a_paused_session_survives_a_deploy_that_adds_a_tool_and_changes_a_timeout(log):
    Deployed(log, gates=[Whitelist(["pay"]), PerToolBudget({"pay": 99})]).start()
    gates = [Whitelist(["pay", "mail"]), PerToolBudget({"pay": 99, "mail": 9})]
    after = Deployed(log, with_mail, gates)
    assert after.approve().ending == "goal_met"
    assert after.bank.entries == [("pay", 5), ("mail", None)]
    assert audited(log) == 0
    with pytest.raises(LogError, match=r"tools\.mail\.idempotent is False in the log"):
        Deployed(log, lambda tools: with_mail(tools, idempotent=True), gates)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"tools": lambda tools: tools[1:]}, "tools.pay is in the log, and missing here"),
        ({"gates": [Whitelist(["pay", "read"]), Regex(["x"])]}, "policy.gates.whitelist.tools"),
        ({"gates": [Whitelist(["pay"])]}, "policy.gates.regex"),
    ],
)
def test_a_deploy_that_loosens_the_policy_is_refused_by_name(log, change, named):
    gates = [Whitelist(["pay"]), Regex(["x"])]
    Deployed(log, gates=gates).start()
    before = log.read_bytes()
    with pytest.raises(LogError, match=named):
        Deployed(log, **{"gates": gates, **change})
    assert log.read_bytes() == before


@pytest.mark.parametrize("hooks", [(), (print,)])
def test_a_missing_review_hook_is_refused_by_name_until_it_is_back(log, hooks):
    Deployed(log).start()
    after = Deployed(log, hooks=hooks)
    with pytest.raises(LogError, match=r"missing now: hook:review\b"):
        after.approve()
    assert (after.bank.entries, pending_review(log).message) == ([], "a payment")
    after.harness.on("before_tool_call", lambda occasion: review(occasion), name="review")
    after.approve()
    assert after.bank.entries == [("pay", 5)]


def test_a_safeguard_is_retired_once_and_a_new_message_needs_them_too(log):
    Deployed(log, hooks=(review, repr)).start()
    Deployed(log, retired=["hook:repr"]).approve()
    with pytest.raises(LogError, match=r"missing now: hook:review\."):
        run(Deployed(log, hooks=()).harness.follow_up("again"))
    assert run(Deployed(log).harness.follow_up("again")).ending == "no_plan"
    assert audited(log) == 0


def test_a_lost_key_or_key_store_is_refused_by_name(log, tmp_path):
    def keyed(tools):
        return [replace(tools[0], key=json.dumps), tools[1]]

    Deployed(log, keyed, key_store=f"sqlite:///{tmp_path}/keys.db").start()
    with pytest.raises(LogError, match="missing now: key:pay, key_store"):
        Deployed(log).approve()


def test_a_log_that_names_no_safeguards_still_needs_a_hook_if_it_shows_a_review(log):
    Deployed(log).start()
    old = [{k: v for k, v in line.items() if k != "safeguards"} for line in lines_of(log)]
    log.write_text("".join(f"{json.dumps(line)}\n" for line in old))
    with pytest.raises(LogError, match="missing now: hook:before_tool_call"):
        Deployed(log, hooks=()).approve()
    assert Deployed(log).approve().used.tool_calls == 2


def test_a_pending_review_is_read_without_taking_the_log_over(log):
    owner, seen = Deployed(log), []
    for topic in ("before_step", "on_pause"):  # while the owner holds the lock
        owner.harness.on(topic, lambda occasion: seen.append(pending_review(log)))
    owner.start()
    assert seen == [None, owner.harness.pending]
    assert pending_review(log).calls[0].arguments == {"amount": 5}
    owner.approve()
    assert pending_review(log) is None
    log.write_text("{}\n")
    for path, cause in ((log, "not a session log"), (log.with_name("none"), "cannot read")):
        with pytest.raises(LogError, match=cause):
            pending_review(path)


@pytest.mark.parametrize(
    "decision",
    [Allow("1.1.1", by="desk 4"), Reject("1.1.1", by="desk 4"), Edit("1.1.1", {}, by="desk 4")],
)
def test_the_audit_shows_who_decided(log, capsys, decision):
    program = Deployed(log)
    program.start()
    run(program.harness.resume(decision=decision))
    assert audited(log) == 0
    assert "desk 4" in capsys.readouterr().out


def test_a_hook_that_rewrites_a_reviewers_edit_is_logged_as_having_done_so(log):
    def cap(occasion):
        if occasion.call.arguments == {"amount": 900}:
            occasion.edit({"amount": 100})
        else:
            review(occasion)

    program = Deployed(log, hooks=[cap])
    program.start()
    run(program.harness.resume(decision=Edit("1.1.1", {"amount": 900})))
    requests = [line for line in lines_of(log) if line["type"] == "tool.call"]
    assert [line.get("rewritten") for line in requests] == [True, None]
    assert audited(log) == 0


def test_async_hooks_are_heard_and_obeyed_as_plain_ones_are():
    def heard(lazily):
        session, topics = Session([step(pay(1), pay(2)), step(pay(3))]), []

        def hook(occasion):
            topics.append((occasion.topic, occasion.call and occasion.call.id))
            if topics[-1] == ("before_tool_call", "1.1.2"):
                raise HookAbort("no")

        async def slow(occasion):
            await asyncio.sleep(0)
            hook(occasion)

        for topic in Topic:
            session.harness.on(topic, slow if lazily else hook)
        run(session.harness.run("pay"))
        return topics, session.told

    topics, told = heard(lazily=True)
    assert (topics, told) == heard(lazily=False)
    assert told == ["ok", "aborted", "skipped"]
    assert ("after_tool_call", "1.1.1") in topics


def test_a_cancel_inside_an_async_guard_pauses_and_the_guard_is_asked_again():
    async def main():
        session, asked, closed = Session([step(pay(1))]), asyncio.Queue(), []

        async def guard(occasion):
            asked.put_nowait(answer := asyncio.Future())
            await answer

        async def on_complete(occasion):
            closed.append(occasion.result.ending)

        session.harness.on("before_tool_call", guard)
        session.harness.on("on_complete", on_complete)
        running = asyncio.create_task(session.harness.run("pay"))
        await asked.get()
        running.cancel()
        await asyncio.wait([running])
        assert running.cancelled()
        assert session.harness.pending.reason == "error"
        running = asyncio.create_task(session.harness.resume())
        (await asked.get()).set_exception(HookReview("ask"))
        assert (await running).reason == "review"
        await session.harness.aclose()
        assert (session.bank.entries, closed) == ([], ["closed"])

    run(main())


def test_an_async_guard_that_cannot_be_awaited_blocks_the_call():
    async def guard(occasion):
        pass

    loop = Loop(ScriptedPlanner([step(pay(1))]))
    loop.on("before_tool_call", guard)
    pause = loop.run("pay")
    assert (pause.reason, loop.used.tool_calls) == ("error", 0)
    assert "arun" in pause.message
