import type { Json, JsonObject } from "./runtime.js";

export const TOPICS = [
  "before_plan",
  "after_plan",
  "before_step",
  "after_step",
  "before_tool_call",
  "after_tool_call",
  "on_error",
  "on_pause",
  "on_budget_exceeded",
  "on_complete",
] as const;

export type Topic = (typeof TOPICS)[number];
export type State = "IDLE" | "PLANNING" | "EXECUTING" | "AWAITING_TOOL" | "REFLECTING" | "DONE";
export type Budget = { turns: number | null; tool_calls: number | null; time_ms: number | null };
export type PlannedStep = { name: string; calls: { tool: string; args: JsonObject }[] };
export type Result = { id: string; value: Json } | { id: string; error: string };

/** A pull request, or with a null reason the final result. */
export interface Reply {
  reason: "tool_call" | "budget_exceeded" | "review" | "refusals" | "error" | null;
  calls: { id: string; tool: string; args: JsonObject }[];
}

/** What a hook is told: the step's or tool's `name`, a call's `args` or `value`, a `message`. */
export type Occasion = { name?: string; args?: JsonObject; value?: Json; message?: string };

/** What a `before_tool_call` hook wants. The adapter does it by the loop's own means. */
export type Wish = { args?: JsonObject; abort?: string; review?: boolean };

export interface LoopStandIns {
  budget: Budget;
  planner(): PlannedStep[];
  /** Subscribe each to every topic, in this order. Let what it throws reach the loop. */
  subscribers: ((topic: Topic, occasion?: Occasion) => Wish)[];
  /** With the feature `every-state`, call it at each change of state. */
  moved(state: State): void;
}

export interface LoopTarget<Event> {
  state(): State;
  events(): readonly Event[];
  run(goal: string): Reply | Promise<Reply>;
  answer(results: Result[]): Reply | Promise<Reply>;
  /** A null `extra` is a bare resume. */
  resume(extra: Budget | null): Reply | Promise<Reply>;
  decide?(allow: boolean): Reply | Promise<Reply>;
  close?(): unknown;
}

export interface LoopAdapter<Event> {
  features: (
    | "replay"
    | "close"
    | "step-ids"
    | "replan"
    | "review"
    | "batches"
    | "result-values"
    | "every-state"
  )[];
  /** Builds a session: a fresh one, or with the feature `replay` one from `log`. */
  build(standIns: LoopStandIns, log?: Event[]): LoopTarget<Event>;
  /** An event's type, and its payload without timestamps. */
  describe(event: Event): { type: string; data: unknown };
}
