import type { Json, JsonObject } from "../json.js";
import type { Ledger } from "./ledger.js";

export type Call = { turn: number; tool: string; args: JsonObject };

export interface Gate {
  name: string;
  /** The reason to deny the call, or undefined to allow it. */
  deny(call: Call, ledger: Omit<Ledger, "append">): string | undefined;
}

export function whitelist(tools: string[]): Gate {
  const allowed = new Set(tools);
  return {
    name: "whitelist",
    deny: ({ tool }) => (allowed.has(tool) ? undefined : `${tool} is not an allowed tool`),
  };
}

/** RegExp backtracks, and the model writes the text: keep to patterns that match in linear time. */
export function regex(sources: string[]): Gate {
  const patterns = sources.map((source) => new RegExp(source, "u"));
  return {
    name: "regex",
    deny({ args }) {
      const texts = stringsIn(args);
      const found = patterns.find((pattern) => texts.some((text) => pattern.test(text)));
      return found && `an argument matches ${found}`;
    },
  };
}

export function recency(window: number, refreshers: string[]): Gate {
  return {
    name: "recency",
    deny({ turn, tool }, { latestTurn }) {
      if (latestTurn === undefined || refreshers.includes(tool)) return undefined;
      return turn - latestTurn > window ? `nothing was seen since turn ${latestTurn}` : undefined;
    },
  };
}

export function budget(limit: number): Gate {
  return {
    name: "budget",
    deny: (_, { tokens }) => (tokens >= limit ? `all ${limit} tokens are used` : undefined),
  };
}

export function perTool(shares: Record<string, number>): Gate {
  const shareOf = new Map(Object.entries(shares));
  return {
    name: "per-tool",
    deny: ({ tool }, ledger) =>
      ledger.tokensOf(tool) >= (shareOf.get(tool) ?? Infinity)
        ? `${tool} has used its share of tokens`
        : undefined,
  };
}

function stringsIn(value: Json): string[] {
  if (typeof value === "string") return [value];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(stringsIn) : [];
}
