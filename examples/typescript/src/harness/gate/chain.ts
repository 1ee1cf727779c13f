import { budget, type Call, type Gate, perTool, recency, regex, whitelist } from "./gates.js";
import { Ledger } from "./ledger.js";

export interface ChainOptions {
  allowed?: string[];
  patterns?: string[];
  window?: number;
  refreshers?: string[];
  budget?: number;
  shares?: Record<string, number>;
  cap?: number;
  /** Asked after the built-in gates. */
  custom?: Gate[];
}

export type GateDecision = { gate: string; allowed: boolean; reason: string };
export type ChainOutcome = { call: Call; allowed: boolean; decisions: GateDecision[] };
export type ToolReply = { text: string; isError: boolean };

const CHARACTERS_PER_TOKEN = 4;
const MARK = " [cut]";

export function countTokens(text: string): number {
  return Math.ceil(text.length / CHARACTERS_PER_TOKEN);
}

/** Decides whether a call may run, and how much of its output the model sees. */
export class GateChain {
  readonly ledger = new Ledger();
  readonly #outcomes: ChainOutcome[] = [];
  readonly #gates: Gate[];
  readonly #budget: number;
  readonly #cap: number;
  #refusals = 0;

  constructor(options: ChainOptions) {
    this.#budget = options.budget ?? Infinity;
    this.#cap = options.cap ?? Infinity;
    this.#gates = [
      ...(options.allowed === undefined ? [] : [whitelist(options.allowed)]),
      regex(options.patterns ?? []),
      recency(options.window ?? Infinity, options.refreshers ?? []),
      budget(this.#budget),
      perTool(options.shares ?? {}),
      ...(options.custom ?? []),
    ];
  }

  get outcomes(): readonly ChainOutcome[] {
    return this.#outcomes;
  }

  get refusals(): number {
    return this.#refusals;
  }

  /** Gates the call, dispatches it if it is allowed, and gives what the model is to be shown. */
  async run(call: Call, dispatch: (call: Call) => Promise<ToolReply>): Promise<ToolReply> {
    const decisions = this.#decide(call);
    const denial = decisions.find(({ allowed }) => !allowed);
    this.#outcomes.push({ call: structuredClone(call), allowed: !denial, decisions });
    if (denial) {
      this.#refusals += 1;
      return { text: `Refused by ${denial.gate}: ${denial.reason}`, isError: true };
    }
    let reply: ToolReply;
    try {
      reply = await dispatch(call);
    } catch (error) {
      reply = { text: String(error), isError: true };
    }
    if (reply.isError) return { text: cut(reply.text, this.#cap), isError: true };
    const text = cut(reply.text, Math.min(this.#cap, this.#budget - this.ledger.tokens));
    this.ledger.append({ turn: call.turn, tool: call.tool, tokens: countTokens(text) });
    return { text, isError: false };
  }

  #decide(call: Call): GateDecision[] {
    const decisions: GateDecision[] = [];
    for (const gate of this.#gates) {
      let reason: string | undefined;
      try {
        reason = gate.deny(call, this.ledger);
      } catch (error) {
        reason = `the gate failed: ${String(error)}`;
      }
      decisions.push({ gate: gate.name, allowed: reason === undefined, reason: reason ?? "" });
      if (reason !== undefined) break;
    }
    return decisions;
  }
}

/** The text within `tokens`, mark included where there is room for one. */
function cut(text: string, tokens: number): string {
  if (countTokens(text) <= tokens) return text;
  const room = tokens * CHARACTERS_PER_TOKEN;
  const mark = room > MARK.length ? MARK : "";
  return text.slice(0, room - mark.length).replace(/[\ud800-\udbff]$/, "") + mark;
}
