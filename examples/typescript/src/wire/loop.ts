import { isDeepStrictEqual } from "node:util";
import { stall } from "./clock.js";
import type { Budget, LoopAdapter, LoopStandIns, LoopTarget, Occasion } from "./loop-port.js";
import type { PlannedStep, Reply, Result, Topic, Wish } from "./loop-port.js";
import type { JsonObject, Part, Runtime } from "./runtime.js";

type Act = "nothing" | "edit" | "abort" | "review" | "crash" | "jam" | "stall";
type Setup = { plans: number[][]; budget: Budget; subscribers: number };
type Answer = { tool: string; id: string; error: string | null };
type Step =
  | { type: "run" | "repeat" | "close" | "scribble" | "rebuild" }
  | { type: "answer"; error: string | null }
  | { type: "resume"; extra: Budget | null }
  | { type: "decide"; allow: boolean }
  | { type: "arm"; topic: Topic | null; act: Act }
  | { type: "wait"; ms: number };

export function loopPart<Event>(adapter: LoopAdapter<Event>): Part<Setup, Step> {
  return {
    features: adapter.features,
    open(setup, runtime) {
      const world = new LoopWorld(adapter, setup, runtime);
      return (step) => world.take(step);
    },
  };
}

class LoopWorld<Event> {
  readonly #acts = new Map<Topic | null, Act[]>();
  readonly #jammed = new Set<Topic | null>();
  readonly #plans: number[][];
  readonly #spinLimit: number;
  // What is scribbled on: every result, and all copies of the arguments of a requested call.
  readonly #held: unknown[] = [];
  readonly #argsOf = new Map<string, JsonObject[]>();
  readonly #requested = new Set<string>();
  #session: LoopTarget<Event>;
  #building = false;
  #steps = 0;
  #callbacks = 0;
  #justEdited: string | undefined;
  #reply: Reply | undefined;
  #answers: Answer[] | undefined;
  #log: Event[] = [];
  #described: unknown[] = [];

  constructor(
    private readonly adapter: LoopAdapter<Event>,
    private readonly setup: Setup,
    private readonly runtime: Runtime,
  ) {
    this.#plans = [...setup.plans];
    this.#spinLimit = 1000 + 50 * setup.plans.flat().reduce((sum, calls) => sum + 1 + calls, 0);
    this.#session = this.#build();
  }

  async take(step: Step): Promise<void> {
    const session = this.#session;
    const reason = this.#reply?.reason;
    if (step.type !== "arm" && step.type !== "wait") {
      this.#jammed.clear();
      this.#justEdited = undefined;
    }
    switch (step.type) {
      case "run":
        return this.#give({ input: "run" }, () => session.run("pay the bills"));
      case "answer":
        if (this.#reply?.reason !== "tool_call") return;
        this.#answers = this.#reply.calls.map(({ id, tool }, index) => ({
          id,
          tool,
          error: index === 0 ? step.error : null,
        }));
        return this.#answer(this.#answers);
      case "repeat": {
        const distinguishable = this.#answers && this.adapter.features.includes("step-ids");
        if (reason === "tool_call" && !distinguishable) return;
        return this.#answer(this.#answers ?? [{ id: "", tool: "pay1", error: null }]);
      }
      case "resume": {
        if (reason === undefined || reason === "tool_call" || reason === "review") return;
        const { extra } = step;
        return this.#give({ input: "resume", extra }, () => session.resume(structuredClone(extra)));
      }
      case "decide": {
        const decide = session.decide?.bind(session);
        if (reason !== "review" || !decide) return;
        return this.#give({ input: "resume", allow: step.allow }, () => decide(step.allow));
      }
      case "close":
        if (!session.close) return;
        return this.#give({ input: "close" }, async () => {
          await session.close?.();
          return { reason: null, calls: [] };
        });
      case "arm":
        return append(this.#acts, step.topic, step.act);
      case "wait":
        return this.runtime.advance(step.ms);
      case "scribble": {
        const args = [...this.#requested].flatMap((tool) => this.#argsOf.get(tool) ?? []);
        for (const value of new Set([...this.#held, ...args])) scribble(value);
        this.runtime.record("scribbled");
        return this.#readLog();
      }
      case "rebuild":
        return this.#rebuild();
    }
  }

  #build(log?: Event[]): LoopTarget<Event> {
    const standIns: LoopStandIns = {
      budget: structuredClone(this.setup.budget),
      planner: () => this.#plan(),
      subscribers: Array.from(
        { length: this.setup.subscribers },
        (_, subscriber) => (topic, occasion) => this.#hook(subscriber, topic, occasion),
      ),
      moved: (state) => {
        if (!this.#building) this.runtime.record("moved", { state });
      },
    };
    this.#building = true;
    try {
      return this.adapter.build(standIns, log);
    } finally {
      this.#building = false;
    }
  }

  #rebuild(): void {
    if (this.#log.length === 0) return;
    this.runtime.record("rebuilding", { at_ms: this.runtime.now });
    try {
      this.#session = this.#build(structuredClone(this.#log));
    } catch (error) {
      return this.runtime.record("rebuilt", { state: null, message: String(error) });
    }
    this.runtime.record("rebuilt", { state: this.#session.state() });
    this.#readLog();
  }

  #nextAct(topic: Topic | null, subscriber = 0, name = ""): Act {
    const queue = this.#acts.get(topic) ?? [];
    const edited = this.#justEdited;
    this.#justEdited = undefined;
    if (subscriber > 0 && !(name === edited && queue[0] === "review")) return "nothing";
    if (this.#jammed.has(topic)) return "crash";
    const act = queue.shift() ?? "nothing";
    if (act === "edit") this.#justEdited = name;
    if (act === "jam") this.#jammed.add(topic);
    return act === "jam" ? "crash" : act;
  }

  #plan(): PlannedStep[] {
    this.#countCallback();
    const act = this.#nextAct(null);
    if (act === "stall") stall(20_000);
    if (act === "crash") {
      this.#record("planned", { steps: null });
      throw new Error("the planner crashed");
    }
    const plan = (this.#plans.shift() ?? []).map((calls) => plannedStep(++this.#steps, calls));
    for (const { tool, args } of plan.flatMap(({ calls }) => calls))
      append(this.#argsOf, tool, args);
    const steps = plan.map(({ name, calls }) => ({ name, calls: calls.map(onTheWire) }));
    this.#record("planned", { steps });
    return plan;
  }

  #hook(subscriber: number, topic: Topic, occasion: Occasion = {}): Wish {
    const { name = "", args, value, message } = occasion;
    this.#countCallback();
    const act = this.#nextAct(topic, subscriber, name);
    if (args) append(this.#argsOf, name, args);
    const edited = act === "edit" ? { ...args, amount: 0 } : undefined;
    if (edited) append(this.#argsOf, name, edited);
    const state = this.#session.state();
    this.runtime.record("hooked", {
      state,
      topic,
      subscriber,
      name,
      act,
      arguments: edited,
      message,
      value: structuredClone(value),
    });
    if (act === "crash") throw new Error("the hook crashed");
    return act === "abort" ? { abort: "not allowed" } : { args: edited, review: act === "review" };
  }

  #countCallback(): void {
    if (++this.#callbacks > this.#spinLimit) throw new Error("the loop spins");
  }

  #answer(answers: Answer[]): Promise<void> {
    const results = answers.map(({ id, tool, error }): Result => {
      if (error !== null) return { id, error };
      const value = { paid: [tool] };
      this.#held.push(value);
      return { id, value };
    });
    const gave = answers.map(({ tool, error }) => ({ call: tool, error }));
    return this.#give({ input: "result", results: gave }, () => this.#session.answer(results));
  }

  async #give(gave: object, input: () => Reply | Promise<Reply>): Promise<void> {
    this.runtime.record("gave", { at_ms: this.runtime.now, ...gave });
    this.#callbacks = 0;
    const ended = await this.runtime.call(input);
    if (ended.status === "rejected") {
      this.#record("raised", { message: String(ended.reason) });
    } else {
      const { reason, calls } = ended.value;
      this.#reply = { reason, calls: calls.map((call) => ({ ...call })) };
      this.#record("returned", { reason, calls: calls.map(onTheWire) });
      for (const { tool, args } of reason === "tool_call" ? calls : []) {
        this.#requested.add(tool);
        append(this.#argsOf, tool, args);
      }
    }
    this.#readLog();
  }

  #readLog(): void {
    if (this.setup.subscribers === 0) return;
    this.#log = structuredClone([...this.#session.events()]);
    const before = this.#described;
    const events = this.#log.map((event) => this.adapter.describe(event));
    let kept = 0;
    while (kept < before.length && isDeepStrictEqual(before[kept], events[kept])) kept += 1;
    this.#described = events;
    this.runtime.record("logged", { kept, events: events.slice(kept) });
  }

  #record(type: string, fields: object): void {
    this.runtime.record(type, { at_ms: this.runtime.now, state: this.#session.state(), ...fields });
  }
}

function plannedStep(number: number, calls: number): PlannedStep {
  return {
    name: `step${number}`,
    calls: Array.from({ length: calls }, (_, index) => ({
      tool: `pay${number}${index === 0 ? "" : String.fromCharCode(0x61 + index)}`,
      args: { amount: number, to: { name: "ann" }, ...(number >= 4 && { shares: [0.25, 0.75] }) },
    })),
  };
}

function onTheWire({ tool, args }: { tool: string; args: JsonObject }) {
  return { name: tool, arguments: args };
}

function append<Key, Value>(lists: Map<Key, Value[]>, key: Key, value: Value): void {
  lists.set(key, [...(lists.get(key) ?? []), value]);
}

/** `Reflect.set` leaves what is frozen as it is. */
function scribble(value: unknown): void {
  if (typeof value !== "object" || value === null) return;
  Object.values(value).forEach(scribble);
  if (Array.isArray(value)) Reflect.set(value, value.length, "scribbled");
  else Reflect.set(value, "scribbled", true);
}
