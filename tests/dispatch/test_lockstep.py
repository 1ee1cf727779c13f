"""The dispatcher against the bare step: after every action, both show the same.

`Bare` reads the effects as the spec describes them, with lists in place of asyncio.
"""

import asyncio
import itertools

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from harness_impl.dispatch import Call, Dispatcher, Ok, Tool, TransientError, _execution
from harness_spec._internal.dispatch import Admission, KeyEvent, KeyState, admit, next_key_state
from harness_spec.dispatch import backoff_ms
from harness_spec.dispatch._step import CallState, Effect, Event, Line, replay, step
from harnesscheck.dispatch._theorems.keys import KEY_EVENTS
from tests import virtual_time

TIMEOUT, LIFETIME = 10_000, 50_000  # ms
EXITS = {
    Event.RETURNED: None,
    Event.RAISED_TRANSIENT: TransientError,
    Event.RAISED_TIMEOUT: TimeoutError,
    Event.RAISED_OTHER: KeyError,
}


class Run:
    def __init__(self, state, key, caller):
        self.state, self.key, self.callers, self.live = state, key, [caller], None


class Bare:
    def __init__(self, idempotent, max_attempts, slots):
        self.start = replay(CallState(idempotent, max_attempts), Line.ALLOWED)
        self.free, self.queue, self.timers, self.now = slots, [], [], 0
        self.keys, self.holders, self.runs = {}, {}, {}
        self.handlers, self.exited, self.cancelled, self.answers = [], set(), set(), {}
        self.inbox = []

    def submit(self, caller, key):
        admission = admit(True, True, self.keys.get(key, KeyState.FREE), True, True)
        if admission is Admission.RECALL:
            self.answers[caller] = (*verdict(self.holders[key].state)[:2], 0)
        elif admission is Admission.SHARE:
            self.runs[caller] = self.holders[key]
            self.runs[caller].callers.append(caller)
            self.feed(self.runs[caller], Event.JOINED)
        else:
            self.runs[caller] = Run(self.start, key, caller)
            self.feed(self.runs[caller], Event.ADMITTED)

    def cancel(self, caller):
        if caller not in self.answers:
            self.answers[caller] = "cancelled"
            self.runs[caller].callers.remove(caller)
            self.feed(self.runs[caller], Event.LEFT)

    def exit(self, attempt, event):
        run = self.handlers[attempt]
        self.exited.add(attempt)
        self.feed(run, event if run.live == attempt else Event.STRAY_EXITED)

    def wait(self, ms):
        until = self.now + ms
        while due := [timer for timer in self.timers if timer[0] <= until]:
            self.timers.remove(timer := min(due, key=lambda timer: timer[0]))
            self.now, run, event = timer
            if event is KeyEvent.LIFETIME_OVER:
                self.keys[run.key] = next_key_state(self.keys[run.key], event)
            else:
                self.feed(run, event)
        self.now = until

    def feed(self, run, event):
        self.inbox.append((run, event))
        while self.inbox:
            run, event = self.inbox.pop(0)
            run.state, effects = step(run.state, event)
            for effect in effects:
                self.carry_out(run, effect)
            if self.free and self.queue:
                self.free -= 1
                self.inbox.append((self.queue.pop(0), Event.SLOT_GRANTED))

    def carry_out(self, run, effect):
        if effect is Effect.RESERVE_KEY:
            self.holders[run.key] = run
        if effect in KEY_EVENTS and run.key is not None:
            before = self.keys.get(run.key, KeyState.FREE)
            self.keys[run.key] = next_key_state(before, KEY_EVENTS[effect])
            if effect is Effect.AGE_KEY:
                self.timers.append((self.now + LIFETIME, run, KeyEvent.LIFETIME_OVER))
        match effect:
            case Effect.REQUEST_SLOT:
                self.queue.append(run)
            case Effect.LEAVE_QUEUE:
                self.queue.remove(run)
            case Effect.RELEASE_SLOT:
                self.free += 1
            case Effect.RECORD_START:
                self.inbox.append((run, Event.RECORDED))
            case Effect.SAVE_ROW | Effect.ERASE_ROW:
                self.inbox.append((run, Event.SAVED))
            case Effect.ENTER_HANDLER:
                run.live = len(self.handlers)
                self.handlers.append(run)
                self.timers.append((self.now + TIMEOUT, run, Event.TIMED_OUT))
            case Effect.CANCEL_HANDLER:
                self.cancelled.add(max(n for n, each in enumerate(self.handlers) if each is run))
            case Effect.END_ATTEMPT | Effect.STOP_WAITING:
                run.live, self.timers = None, [t for t in self.timers if t[1] is not run]
            case Effect.BACK_OFF:
                wait = backoff_ms(run.state.attempts, 0)
                self.timers.append((self.now + wait, run, Event.WAIT_OVER))
            case Effect.ANSWER:
                self.answers |= dict.fromkeys(run.callers, verdict(run.state))


def verdict(state):
    return state.succeeded, state.unknown and not state.succeeded, state.attempts


class Real:
    """Its handlers ignore a cancel, and exit when they are told to."""

    def __init__(self, idempotent, max_attempts, slots):
        self.dispatcher = Dispatcher(
            [Tool("t", self.handle, idempotent=idempotent)],
            max_attempts=max_attempts,
            concurrency=slots,
            timeout=TIMEOUT / 1000,
            key_lifetime=LIFETIME / 1000,
        )
        self.callers, self.exits, self.cancelled = [], [], set()

    async def handle(self, arguments):
        attempt, told = len(self.exits), asyncio.get_running_loop().create_future()
        self.exits.append(told)
        while not told.done():
            try:
                await asyncio.wait([told])
            except asyncio.CancelledError:
                self.cancelled.add(attempt)
        if error := told.result():
            raise error

    @property
    def answers(self):
        def told(answer):
            return (
                isinstance(answer, Ok),
                getattr(answer, "outcome_unknown", False),
                answer.attempts,
            )

        done = [(n, caller) for n, caller in enumerate(self.callers) if caller.done()]
        return {
            n: "cancelled" if caller.cancelled() else told(caller.result()) for n, caller in done
        }


async def in_lockstep(setup, actions):
    bare, real = Bare(*setup), Real(*setup)
    loop = asyncio.get_running_loop()
    origin = loop.time()
    for place, (action, which, detail) in enumerate(actions):
        running = sorted(set(range(len(real.exits))) - bare.exited)
        if action == "submit":
            bare.submit(len(real.callers), detail)
            real.callers.append(real.dispatcher.submit(Call("t", {}, key=detail)))
        elif action == "cancel" and real.callers:
            bare.cancel(which % len(real.callers))
            real.callers[which % len(real.callers)].cancel()
        elif action == "exit" and running:
            bare.exit(running[which % len(running)], detail)
            real.exits[running[which % len(running)]].set_result(EXITS[detail])
        # Timers are whole tenths of a second, and all the 2 ms together are less: no ties.
        bare.wait(2 + (detail if action == "wait" else 0))
        await asyncio.sleep(origin + bare.now / 1000 - loop.time())
        for _ in range(8):
            await asyncio.sleep(0)
        seen = len(real.exits), real.cancelled, real.answers, real.dispatcher.load[:2]
        load = setup[2] - bare.free, len(bare.queue)
        assert seen == (len(bare.handlers), bare.cancelled, bare.answers, load), place
    for caller in real.callers:
        caller.cancel()
    for told in itertools.filterfalse(asyncio.Future.done, real.exits):
        told.set_result(None)
    await real.dispatcher.drain()
    assert real.dispatcher.load[:2] == (0, 0)


WHICH = st.integers(0, 5)
ACTIONS = st.one_of(
    st.tuples(st.just("submit"), st.none(), st.sampled_from(["k", None, "other"])),
    st.tuples(st.just("exit"), WHICH, st.sampled_from(list(EXITS))),
    st.tuples(st.just("cancel"), WHICH, st.none()),
    st.tuples(st.just("wait"), st.none(), st.sampled_from([500, TIMEOUT, LIFETIME])),
)
SETUPS = st.tuples(st.booleans(), st.integers(1, 3), st.integers(1, 2))
SUBMIT = ("submit", None, "k")


@pytest.fixture(autouse=True)
def no_jitter(monkeypatch):
    monkeypatch.setattr(_execution, "backoff_ms", lambda retry, jitter: backoff_ms(retry, 0))


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(SETUPS, st.lists(ACTIONS, min_size=8, max_size=24))
@example((False, 3, 1), [SUBMIT, ("exit", 0, Event.RAISED_TRANSIENT), ("cancel", 0, None), SUBMIT])
def test_the_dispatcher_does_just_what_the_step_says(setup, actions):
    virtual_time.run(in_lockstep(setup, actions))


@pytest.mark.parametrize("effect", ["cancel_handler", "release_slot", "keep_key", "answer"])
def test_a_shell_that_drops_an_effect_is_noticed(monkeypatch, effect):
    monkeypatch.setattr(_execution.Execution, effect, lambda self: None)
    actions = [SUBMIT, ("wait", None, TIMEOUT), ("exit", 0, Event.RETURNED), SUBMIT]
    with pytest.raises(AssertionError):
        virtual_time.run(in_lockstep((False, 3, 1), actions))
