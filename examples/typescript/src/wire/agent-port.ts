import type { Json, JsonObject } from "./runtime.js";

/** A call as a model makes it. `arguments` is JSON text, which may be broken. */
export type ModelCall = { type: "call"; id: string; tool: string; arguments: string };
export type Shown = ModelCall | { type: "result"; id: string; text: string };
export type Limits = { tool_calls: number | null; model_requests: number | null };

/** `args` is there if the reviewer has edited the call. */
export type Review = { approved: boolean; args?: JsonObject };

export interface AgentTool {
  name: string;
  description: string;
  schema: JsonObject;
  idempotent: boolean;
  needs_approval: boolean;
  /** Checks nothing. Pass it the signal by which the agent cancels an attempt. */
  handler(args: unknown, signal?: AbortSignal): Promise<string>;
}

/** What to build an agent from. Configure nothing that is null or absent. */
export interface AgentStandIns {
  /** Give it the calls and results that the request holds. No calls back is a final answer. */
  model(shown: Shown[], signal?: AbortSignal): Promise<ModelCall[]>;
  tools: AgentTool[];
  review(args: unknown, signal?: AbortSignal): Promise<Review>;
  /** Whether the call may run. It may throw. */
  guard?(args: unknown): boolean;
  /** Gives the arguments to go on with. */
  beforeCall?(args: JsonObject): JsonObject;
  /** For each call that has succeeded. It may throw. */
  afterCall?(args: unknown): void;
  timeout_ms: number | null;
  max_attempts: number | null;
  concurrency: number | null;
  output_cap: number | null;
}

/** One conversation. */
export interface AgentTarget {
  /** One run, its reviews included. With a null `prompt`, it goes on with no new message. */
  run(prompt: string | null, limits: Limits, signal: AbortSignal): Promise<unknown>;
  /** With the feature `restore`: what would survive the death of the process. */
  checkpoint?(): Json;
}

export type AgentFeature =
  | "deny"
  | "approval"
  | "edit"
  | "hook-edit"
  | "after-hook"
  | "timeout"
  | "retry"
  | "call-limit"
  | "request-limit"
  | "limits"
  | "resume"
  | "recover"
  | "restore"
  | "concurrency"
  | "cancel"
  | "output-cap";

export interface AgentAdapter {
  features: AgentFeature[];
  /** The error that the agent takes for transient. */
  transient(): Error;
  build(standIns: AgentStandIns, checkpoint?: Json): AgentTarget;
}
