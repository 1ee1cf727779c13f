// Takes over the timers and clocks as it is loaded, so import it before the target: a module that
// has already kept the real `setTimeout` would run on real time.
import { syncBuiltinESMExports } from "node:module";
import FakeTimers from "@sinonjs/fake-timers";

const realSetImmediate = setImmediate;

const clock = FakeTimers.install({ toNotFake: ["nextTick", "queueMicrotask"] });
syncBuiltinESMExports(); // for `import { setTimeout } from "node:timers/promises"`

// The fake clock rounds down, which would turn a back-off of 0.4 ms into none.
const schedule = clock.setTimeout;
clock.setTimeout = (callback, ms = 0, ...args) => schedule(callback, Math.ceil(ms), ...args);

// Node runs this one on an internal timer, which the fake clock does not reach.
AbortSignal.timeout = (ms) => {
  const controller = new AbortController();
  const reason = new DOMException("The operation was aborted due to timeout", "TimeoutError");
  setTimeout(() => controller.abort(reason), ms);
  return controller.signal;
};

/** Drops every timer, and lets the seed choose the date and what `Math.random` gives. */
export function resetClock(seed: number): void {
  clock.reset();
  clock.setSystemTime(Date.UTC(2030, 0) + (seed % 1000) * 86_400_123);
  let state = seed >>> 0;
  Math.random = () => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return state / 2 ** 32;
  };
}

/** Resolves once every promise job that is ready has run. */
export function drainPromises(): Promise<void> {
  return new Promise((resolve) => realSetImmediate(resolve));
}

/** Moves to the next timer within `ms` and fires it. With none, moves by `ms` and gives false. */
export function fireNextTimer(ms: number): boolean {
  let reachedEnd = false;
  const end = clock.setTimeout(() => (reachedEnd = true), ms);
  clock.next();
  clock.clearTimeout(end);
  return !reachedEnd;
}

/** Lets `ms` pass in the middle of synchronous code. */
export function stall(ms: number): void {
  clock.tick(ms);
}
