import { isDeepStrictEqual } from "node:util";
import type { JsonObject, Part, Runtime } from "./runtime.js";

export interface GateSettings {
  allowed: string[] | null;
  patterns: string[];
  window: number | null;
  refreshers: string[];
  budget: number | null;
  shares: Record<string, number>;
  cap: number | null;
}

export interface GateStandIns {
  /** The names to register, if the target has a registry. They all share `handler`. */
  tools: string[];
  /** Gives a result or an error, or throws. */
  handler(tool: string, args: JsonObject): { text: string; isError: boolean };
  /** `deny` gives a reason to deny the tool, or undefined to allow it, or throws. */
  custom: { name: string; deny(tool: string): string | undefined }[];
}

export type Row = { turn: number; tool: string; tokens: number };
export type Decision = { gate: string; allowed: boolean; reason?: string };
export type Outcome = { turn: number; tool: string; allowed: boolean; decisions: Decision[] };

/** A chain that takes one call at a time. */
export interface GateTarget {
  /** Gates, runs and books a call. Gives the text that the model is shown, or null for none. */
  ask(turn: number, tool: string, args: JsonObject): Promise<string | null>;
  outcomes(): readonly Outcome[];
  rows(): readonly Row[];
  refusals(): number;
}

export interface GateAdapter {
  features: ("regex" | "custom-gates" | "output-cap" | "per-tool-budget" | "refresh")[];
  /** The target's own token counter. */
  count(text: string): number;
  build(settings: GateSettings, standIns: GateStandIns): GateTarget;
}

type Setup = GateSettings & {
  custom: { name: string; denies: string[] | null; crashes: string[] }[];
};
type Step = { turn: number; tool: string; arguments: JsonObject; tokens: number; reply: string };

const TOOLS = ["read", "write", "look", "pay", "read_all", "rea", "READ"];
const REPLIES = ["result", "returned_error", "raised_error"];

export function gatePart(adapter: GateAdapter): Part<Setup, Step> {
  return { features: adapter.features, open: (setup, runtime) => open(adapter, setup, runtime) };
}

function open(adapter: GateAdapter, setup: Setup, runtime: Runtime) {
  const calls: { turn: number; tool: string; args: JsonObject }[] = [];
  const consulted: { gate: string; tool: string }[] = [];
  const entered: { tool: string; args: JsonObject }[] = [];
  let seen: { outcomes: Outcome[]; rows: Row[] } = { outcomes: [], rows: [] };

  const standIns: GateStandIns = {
    tools: [...new Set([...TOOLS, ...(setup.allowed ?? [])])],
    handler(tool, args) {
      entered.push(structuredClone({ tool, args }));
      const [tokens, how] = Array.isArray(args.reply) ? args.reply : [];
      const text = textOf(Number(tokens), adapter);
      if (how === 2) throw new Error(text);
      return { text, isError: how === 1 };
    },
    custom: setup.custom.map(({ name, denies, crashes }) => ({
      name,
      deny(tool) {
        consulted.push({ gate: name, tool });
        if (crashes.includes(tool)) throw new Error("the gate crashed");
        return denies?.includes(tool) ? `${name} says no` : undefined;
      },
    })),
  };

  let target: GateTarget;
  try {
    target = adapter.build(structuredClone(setup), standIns);
  } catch (error) {
    const sizes = [
      setup.allowed?.length,
      setup.window,
      setup.budget,
      ...Object.values(setup.shares),
    ];
    if (sizes.includes(0)) return async () => {};
    throw error;
  }

  /** Records what is new among the outcomes, and gives the new rows. */
  function readRecords(call: number): Row[] {
    const outcomes = target.outcomes().map(({ turn, tool, allowed, decisions }) => ({
      turn,
      tool,
      allowed,
      decisions: decisions.map(({ gate, allowed, reason }) => ({ gate, allowed, reason })),
    }));
    const rows = target.rows().map(({ turn, tool, tokens }) => ({ turn, tool, tokens }));
    const before = seen;
    seen = { outcomes, rows };
    if (!beginsWith(outcomes.map(gist), before.outcomes.map(gist))) {
      runtime.record("rewritten", { call, record: "outcomes" });
    }
    for (const outcome of outcomes.slice(before.outcomes.length)) {
      runtime.record("decided", { call, ...outcome });
    }
    if (!beginsWith(rows, before.rows)) runtime.record("rewritten", { call, record: "rows" });
    return rows.slice(before.rows.length);
  }

  return async ({ tool, tokens, reply, ...step }: Step) => {
    const turn = Math.max(step.turn, calls.at(-1)?.turn ?? 1);
    const args = { ...step.arguments, reply: [tokens, REPLIES.indexOf(reply)] };
    const call = calls.push({ turn, tool, args });
    runtime.record("asked", { call, turn, tool, arguments: args });
    const ended = await runtime.call(() => target.ask(turn, tool, structuredClone(args)));

    const gates = consulted.splice(0).flatMap((asked) => (asked.tool === tool ? [asked.gate] : []));
    for (const gate of new Set(gates)) runtime.record("consulted", { call, gate });
    const ran = entered.splice(0).map((entry) => {
      const index = calls.findLastIndex(({ tool, args }) =>
        isDeepStrictEqual({ tool, args }, entry),
      );
      return index < 0 ? call : index + 1;
    });
    for (const number of new Set(ran)) runtime.record("dispatched", { call: number });
    if (ended.status === "rejected") runtime.record("escaped", { call, error: String(ended.reason) });
    const rows = readRecords(call);
    const shown = ended.status === "fulfilled" ? ended.value : null;
    const succeeded = ran.includes(call) && reply === "result";
    const output = succeeded ? measure(textOf(tokens, adapter), shown, adapter) : null;
    runtime.record("ended", { call, output, rows });
    runtime.record("counted", { refusals: target.refusals() });
  };
}

function textOf(tokens: number, adapter: GateAdapter): string {
  const beginning = (length: number) => "".padEnd(length, "zq ");
  if (tokens > 1000) return beginning(4 * tokens);
  for (let length = 0; length <= 100 * tokens; length += 1) {
    if (adapter.count(beginning(length)) >= tokens) return beginning(length);
  }
  throw new Error(`the adapter's counter puts no text at ${tokens} tokens`);
}

function measure(whole: string, shown: string | null, adapter: GateAdapter) {
  const tokens = adapter.count(whole);
  if (shown === null) return { tokens, shown, kept: null };
  const words = shown.split("zq").length - 1;
  const part = words === 0 ? 0 : adapter.count(whole.slice(0, 3 * words - 1));
  const kept = shown === whole ? tokens : part;
  return { tokens, shown: adapter.count(shown), kept, blank: shown === "" };
}

function gist({ turn, tool, allowed, decisions }: Outcome) {
  return [turn, tool, allowed, decisions.filter((d) => !d.allowed).map((d) => d.gate)];
}

function beginsWith<T>(list: T[], beginning: T[]): boolean {
  return isDeepStrictEqual(list.slice(0, beginning.length), beginning);
}
