import type { Budget, Call, PauseReason, Step, ToolResult } from "./events.js";

/** Thrown by a `before_tool_call` hook to skip the call. Its message is the reason. */
export class HookAbort extends Error {}

/** What each topic's subscribers are handed: a copy, which they share. */
export interface Occasions {
  before_plan: { goal: string };
  after_plan: { steps: Step[] };
  before_step: { step: Step };
  after_step: { step: Step };
  /** Edit `call.args` to change the call; set `review` to have it reviewed. */
  before_tool_call: { call: Call; review: boolean };
  after_tool_call: { call: Call; result: ToolResult };
  on_error: { message: string };
  on_pause: { reason: PauseReason };
  on_budget_exceeded: { limit: keyof Budget };
  on_complete: { closed: boolean };
}

export type Topic = keyof Occasions;
export type Hook<T extends Topic> = (occasion: Occasions[T]) => void | Promise<void>;

export class Hooks {
  readonly #subscribers: { [T in Topic]: Hook<T>[] } = {
    before_plan: [],
    after_plan: [],
    before_step: [],
    after_step: [],
    before_tool_call: [],
    after_tool_call: [],
    on_error: [],
    on_pause: [],
    on_budget_exceeded: [],
    on_complete: [],
  };

  on<T extends Topic>(topic: T, hook: Hook<T>): void {
    this.#subscribers[topic].push(hook);
  }

  /** Runs the subscribers in order, until one throws, and gives the occasion as they left it. */
  async fire<T extends Topic>(topic: T, occasion: Occasions[T]): Promise<Occasions[T]> {
    const copy = structuredClone(occasion);
    for (const hook of this.#subscribers[topic]) await hook(copy);
    return copy;
  }
}
