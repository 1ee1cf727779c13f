import { isDeepStrictEqual } from "node:util";
import { type Json, type JsonObject, onAbort, type Part, remove, type Runtime } from "./runtime.js";

export interface DispatchTool {
  name: string;
  schema: JsonObject;
  idempotent: boolean;
  /** Pass it the signal by which the dispatcher cancels an attempt, if there is one. */
  handler(args: Json, signal?: AbortSignal): Promise<Json>;
}

export interface DispatchSettings {
  max_attempts: number;
  timeout_ms: number;
  key_lifetime_ms: number;
  concurrency: number | null;
  call_budget: number | null;
  deadline_ms: number | null;
}

/** `kind` is null for a success. */
export type Envelope = { kind: string | null; attempts: number; result?: Json; code?: number };

export interface DispatchAdapter {
  features: (
    "codes" | "call-budget" | "keys" | "concurrency" | "cancel" | "full-schema" | "deadline"
  )[];
  /** The error that the dispatcher takes for transient. */
  transient(): Error;
  /** Builds a dispatcher, and gives the function that makes a call. `signal` is the caller's. */
  build(
    settings: DispatchSettings,
    tools: DispatchTool[],
  ): (tool: string, args: JsonObject, key: string | null, signal: AbortSignal) => Promise<Envelope>;
}

type ToolSpec = Omit<DispatchTool, "handler"> & { manner: "cooperative" | "stubborn" };
type Setup = DispatchSettings & { tools: ToolSpec[] };
type Success = "returns" | "returns_list" | "returns_null";
type Ending = Success | "transient" | "crashes" | "own_timeout" | "cancelled";
type Submit = {
  call: number;
  tool: string;
  arguments: JsonObject;
  key: string | null;
  valid: boolean;
};
type Finish = { call: number | null; ending: Ending; newest: boolean };
type Step =
  | ({ type: "submit"; turns: number | null } & Submit)
  | ({ type: "finish"; turns: number | null } & Finish)
  | { type: "cancel"; turns: number | null; call: number }
  | { type: "advance"; turns?: never; ms: number; until_fact: boolean };

export function dispatchPart(adapter: DispatchAdapter): Part<Setup, Step> {
  return { features: adapter.features, open: (setup, runtime) => open(adapter, setup, runtime) };
}

function open(adapter: DispatchAdapter, setup: Setup, runtime: Runtime) {
  const record = (type: string, fields = {}) => runtime.record(type, { at: runtime.now, ...fields });
  const submitted = new Map<number, Submit>();
  const waiting = new Map<number, AbortController>();
  const running: { tool: string; args: Json; tell(ending: Ending): void }[] = [];
  let attempts = 0;

  async function handle(tool: ToolSpec, args: Json, signal?: AbortSignal): Promise<Json> {
    const attempt = ++attempts;
    record("started", { attempt, tool: tool.name, arguments: args ?? null });
    const ending = await new Promise<Ending>((tell) => {
      const handler = { tool: tool.name, args: structuredClone(args), tell };
      running.push(handler);
      onAbort(signal, () => {
        if (!running.includes(handler)) return;
        record("interrupted", { attempt });
        if (tool.manner === "cooperative" && remove(running, handler)) tell("cancelled");
      });
    });
    record("exited", { attempt, ending });
    if (ending === "returns") return { attempt };
    if (ending === "returns_list") return [{ attempt }];
    if (ending === "returns_null") return null;
    if (ending === "cancelled") throw signal?.reason;
    if (ending === "transient") throw adapter.transient();
    if (ending === "own_timeout") throw new DOMException("the tool timed out", "TimeoutError");
    throw new Error("the tool crashed");
  }

  const dispatch = adapter.build(
    setup,
    setup.tools.map((tool) => ({ ...tool, handler: (args, signal) => handle(tool, args, signal) })),
  );

  async function submit({ call, tool, arguments: args, key, valid }: Submit): Promise<void> {
    if (submitted.has(call)) return;
    const fields = { call, tool, arguments: args, key, valid };
    const caller = new AbortController();
    submitted.set(call, fields);
    waiting.set(call, caller);
    record("submitted", fields);
    try {
      const envelope = await dispatch(tool, structuredClone(args), key, caller.signal);
      const { kind, attempts, result, code } = envelope;
      if (waiting.has(call)) record("answered", { call, kind, attempts, result, code });
    } catch (error) {
      if (waiting.has(call)) record("raised", { call, error: String(error) });
    }
    waiting.delete(call);
  }

  function finish({ call, ending, newest }: Finish): void {
    const wanted = call === null ? undefined : submitted.get(call);
    const matches = running.filter(
      ({ tool, args }) =>
        call === null || (tool === wanted?.tool && isDeepStrictEqual(args, wanted.arguments)),
    );
    const handler = matches.at(newest ? -1 : 0);
    if (handler && remove(running, handler)) handler.tell(ending);
  }

  function cancel(call: number): void {
    const caller = waiting.get(call);
    if (caller === undefined) return;
    waiting.delete(call);
    record("cancelled", { call });
    caller.abort();
  }

  return async (step: Step) => {
    if (step.type === "submit") void submit(step);
    else if (step.type === "finish") finish(step);
    else if (step.type === "cancel") cancel(step.call);
    else if (step.until_fact) await runtime.advanceUntilFact(step.ms);
    else await runtime.advance(step.ms);
    await runtime.settle(); // also with `turns`, since promises cannot be held
    if (typeof step.turns !== "number") record("idle");
  };
}
