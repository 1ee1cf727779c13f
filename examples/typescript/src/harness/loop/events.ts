import type { Json, JsonObject } from "../json.js";

export type State = "IDLE" | "PLANNING" | "EXECUTING" | "AWAITING_TOOL" | "REFLECTING" | "DONE";
export type PauseReason = "budget_exceeded" | "review" | "error";

export type PlannedCall = { tool: string; args: JsonObject };
export type Step = { name: string; calls: PlannedCall[] };
export type Call = PlannedCall & { id: string };
export type ToolResult = { id: string; value: Json } | { id: string; error: string };

/** Limits, or what to add to them. A limit that is left out is not set. */
export type Budget = { turns?: number; toolCalls?: number; timeMs?: number };

export type Payload =
  | { type: "state.change"; to: State }
  | { type: "session.start"; goal: string }
  | { type: "plan.draft"; steps: Step[] }
  | { type: "plan.commit" }
  | { type: "step.start"; name: string }
  | { type: "call.cleared"; call: Call }
  | { type: "call.held"; call: Call }
  | { type: "tool.call"; call: Call }
  | { type: "tool.result"; id: string; value: Json }
  | { type: "tool.error"; id: string; error: string }
  | { type: "step.end"; name: string }
  | { type: "hook.error"; topic: string; message: string }
  | { type: "budget.warn"; limit: keyof Budget }
  | { type: "session.pause"; reason: PauseReason }
  | { type: "session.resume"; limits: Budget; allow?: boolean }
  | { type: "session.complete" };

export type Event = Payload & { at: number };
