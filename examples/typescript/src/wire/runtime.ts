import { drainPromises, fireNextTimer, resetClock } from "./clock.js";

export type Json = null | boolean | number | string | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };

/** A part of the suite, as `serve` offers it. `open` gives the function that takes each step. */
export interface Part<Setup = never, Step = never> {
  features: string[];
  open(setup: Setup, runtime: Runtime): (step: Step) => Promise<void>;
}

/** This scenario cannot be run to its end. */
export class NotJudged extends Error {}

const PATIENCE_MS = 600_000;

/** One scenario's virtual time, and its facts. */
export class Runtime {
  readonly #opened: number;
  #facts: string[] = [];

  constructor(seed: number) {
    resetClock(seed);
    this.#opened = Date.now();
  }

  get now(): number {
    return Date.now() - this.#opened;
  }

  /** Writes the fact out at once, so that a later change to its values cannot reach it. */
  record(type: string, fields: object = {}): void {
    this.#facts.push(JSON.stringify({ type, ...fields }));
  }

  /** The facts since the last call, as JSON text. */
  takeFacts(): string {
    return `[${this.#facts.splice(0).join(",")}]`;
  }

  /** Runs all that can run with no time passing. */
  async settle(): Promise<void> {
    do await drainPromises();
    while (fireNextTimer(0));
  }

  /** Lets `ms` pass, timer by timer, or less if `enough` says so of a settled instant. */
  async advance(ms: number, enough: () => boolean = () => false): Promise<void> {
    const end = this.now + ms;
    do await this.settle();
    while (!enough() && this.now < end && fireNextTimer(end - this.now));
  }

  advanceUntilFact(ms: number): Promise<void> {
    const before = this.#facts.length;
    return this.advance(ms, () => this.#facts.length > before);
  }

  /** Lets time pass until `condition` holds. False if it never does. */
  async waitFor(condition: () => boolean): Promise<boolean> {
    await this.advance(PATIENCE_MS, condition);
    return condition();
  }

  /** Calls the target, and lets time pass until it has returned or thrown. */
  async call<T>(target: () => T | Promise<T>): Promise<PromiseSettledResult<T>> {
    let ended: PromiseSettledResult<T> | undefined;
    void Promise.allSettled([(async () => target())()]).then(([result]) => (ended = result));
    await this.waitFor(() => ended !== undefined);
    if (ended === undefined) throw new NotJudged("a call into the target never returned");
    return ended;
  }
}

/** Calls `listener` when the signal aborts, or now if it has. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): void {
  if (signal?.aborted) listener();
  else signal?.addEventListener("abort", listener, { once: true });
}

/** Takes `item` off the list, and says whether it was there. */
export function remove<T>(list: T[], item: T): boolean {
  const index = list.indexOf(item);
  if (index >= 0) list.splice(index, 1);
  return index >= 0;
}
