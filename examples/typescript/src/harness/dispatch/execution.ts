import { setTimeout as sleep } from "node:timers/promises";
import type { Json, JsonObject } from "../json.js";
import { type Envelope, failure, TransientError } from "./envelope.js";
import type { Slots } from "./slots.js";

export interface Tool {
  name: string;
  schema: JsonObject;
  idempotent?: boolean;
  handler(args: JsonObject, signal: AbortSignal): Promise<Json>;
}

export interface Policy {
  maxAttempts: number;
  timeoutMs: number;
  deadlineMs?: number;
}

/** One run of a call, through all its attempts, on behalf of every caller who shares its key. */
export class Execution {
  readonly envelope: Promise<Envelope>;
  readonly #stop = new AbortController();
  readonly #handlers: Promise<unknown>[] = [];
  #callers = 0;
  #finished = false;
  #mayHaveCommitted = false;

  constructor(
    readonly tool: Tool,
    readonly args: JsonObject,
    private readonly policy: Policy,
    private readonly slots: Slots,
  ) {
    const deadline =
      policy.deadlineMs === undefined
        ? undefined
        : setTimeout(() => this.#stop.abort(timedOut("the call")), policy.deadlineMs);
    this.envelope = this.#run().finally(() => clearTimeout(deadline));
  }

  /** Whether it makes no further attempt, because of its deadline or because nobody waits. */
  get stopped(): boolean {
    return this.#stop.signal.aborted;
  }

  get unsafeToRepeat(): boolean {
    return this.#mayHaveCommitted && !this.tool.idempotent;
  }

  /** Resolves when the last handler has exited, which may be long after the envelope. */
  async quiet(): Promise<void> {
    await this.envelope;
    await Promise.all(this.#handlers);
  }

  /** Waits for the envelope. The execution is stopped when its last caller has left. */
  join(signal?: AbortSignal): Promise<Envelope> {
    this.#callers += 1;
    return new Promise((resolve, reject) => {
      const leave = () => {
        this.#callers -= 1;
        if (this.#callers === 0 && !this.#finished) this.#stop.abort();
        reject(signal?.reason);
      };
      signal?.addEventListener("abort", leave, { once: true });
      this.envelope
        .then(resolve, reject)
        .finally(() => signal?.removeEventListener("abort", leave));
    });
  }

  async #run(): Promise<Envelope> {
    const { signal } = this.#stop;
    let last = failure("timeout", "the call was stopped before its first attempt");
    while (await this.slots.take(signal)) {
      if (signal.aborted) {
        this.slots.release();
        break;
      }
      last = await this.#attempt(last.attempts + 1);
      if (!this.#mayRetry(last)) break;
      await sleep(backoffMs(last.attempts), undefined, { signal }).catch(() => {});
    }
    this.#finished = true;
    return last;
  }

  #mayRetry({ kind, attempts }: Envelope): boolean {
    if (attempts >= this.policy.maxAttempts) return false;
    return kind === "transient" || (kind === "timeout" && this.tool.idempotent === true);
  }

  /** Enters the handler with a slot held, and frees the slot once it has exited or timed out. */
  async #attempt(attempts: number): Promise<Envelope> {
    const timeout = new AbortController();
    const timer = setTimeout(() => timeout.abort(timedOut("the attempt")), this.policy.timeoutMs);
    const signal = AbortSignal.any([timeout.signal, this.#stop.signal]);
    const interrupted = aborted(signal).then(() => failed(signal.reason, attempts));
    this.#mayHaveCommitted = true;
    const exited = this.#enter(signal, attempts);
    this.#handlers.push(exited);
    void Promise.race([exited, aborted(timeout.signal)]).then(() => {
      clearTimeout(timer);
      this.slots.release();
    });
    const envelope = await Promise.race([interrupted, exited]);
    if (envelope.kind === "transient") this.#mayHaveCommitted = false;
    return envelope;
  }

  async #enter(signal: AbortSignal, attempts: number): Promise<Envelope> {
    try {
      const result = await this.tool.handler(structuredClone(this.args), signal);
      return { kind: null, result, attempts };
    } catch (error) {
      return failed(signal.aborted ? signal.reason : error, attempts);
    }
  }
}

function failed(error: unknown, attempts: number): Envelope {
  if (error instanceof TransientError) return failure("transient", error.message, attempts);
  const late = error instanceof Error && error.name === "TimeoutError";
  return failure(late ? "timeout" : "internal", String(error), attempts);
}

function timedOut(what: string): DOMException {
  return new DOMException(`${what} ran out of time`, "TimeoutError");
}

function aborted(signal: AbortSignal): Promise<unknown> {
  return new Promise((resolve) => signal.addEventListener("abort", resolve, { once: true }));
}

function backoffMs(attempts: number): number {
  const ceiling = Math.min(100 * 2 ** (attempts - 1), 5000);
  return ceiling / 2 + (Math.random() * ceiling) / 2;
}
