import type { Json } from "../json.js";

const CODES = {
  not_found: -32601,
  schema: -32602,
  timeout: -32603,
  transient: -32603,
  internal: -32603,
  budget_exceeded: -32603,
} as const;

export type ErrorKind = keyof typeof CODES;

export type Envelope =
  | { kind: null; result: Json; attempts: number }
  | { kind: ErrorKind; code: number; message: string; attempts: number };

export function failure(kind: ErrorKind, message: string, attempts = 0): Envelope {
  return { kind, code: CODES[kind], message, attempts };
}

/** Thrown by a handler to say that nothing was committed, and that it may be tried again. */
export class TransientError extends Error {}
