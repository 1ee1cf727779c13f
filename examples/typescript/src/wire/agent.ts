import type { AgentAdapter, AgentStandIns, AgentTarget, AgentTool } from "./agent-port.js";
import type { Limits, ModelCall, Review, Shown } from "./agent-port.js";
import { type Json, type JsonObject, onAbort, type Part, remove, type Runtime } from "./runtime.js";

type Outcome = "ok" | "long" | "transient" | "timeout" | "crash" | "cancelled";
type Decision = { approved: boolean; amount: Json };
type Setup = Pick<AgentStandIns, "timeout_ms" | "max_attempts" | "concurrency" | "output_cap"> & {
  tools: Omit<AgentTool, "description" | "handler">[];
  limits: Limits;
  guard: { max_amount: number; crashes_on: number } | null;
  rewrites: { amount: number; to: Json }[];
  after_hook_crashes_on: number | null;
};
type Step =
  | { type: "prompt" | "cancel" | "restart" }
  | { type: "reply"; calls: ModelCall[] }
  | { type: "finish"; ref: number; outcome: Outcome }
  | ({ type: "decide"; ref: number } & Decision)
  | { type: "advance"; ms: number }
  | { type: "resume"; extra: number };

export function agentPart(adapter: AgentAdapter): Part<Setup, Step> {
  return {
    features: adapter.features,
    open(setup, runtime) {
      const world = new AgentWorld(adapter, setup, runtime);
      return (step) => world.take(step);
    },
  };
}

/** Those who wait for a step to answer them, oldest first. */
class Waiting<Answer> {
  #all: { ref: number; tell(answer: Answer): void }[] = [];

  get any(): boolean {
    return this.#all.length > 0;
  }

  wait(ref: number, signal: AbortSignal | undefined): Promise<Answer> {
    return new Promise((tell, reject) => {
      const waiter = { ref, tell };
      this.#all.push(waiter);
      onAbort(signal, () => remove(this.#all, waiter) && reject(signal?.reason));
    });
  }

  /** Answers the oldest with this ref, and says whether there was one. */
  tell(ref: number, answer: Answer): boolean {
    const waiter = this.#all.find((one) => one.ref === ref);
    waiter?.tell(answer);
    return waiter !== undefined && remove(this.#all, waiter);
  }

  forget(): void {
    this.#all = [];
  }
}

class AgentWorld {
  readonly #requests = new Waiting<ModelCall[]>();
  readonly #reviews = new Waiting<Decision>();
  readonly #handlers = new Waiting<Outcome>();
  #agent: AgentTarget;
  #restarts = 0;
  #limits: Limits;
  #run: { caller: AbortController; hung: boolean } | undefined;
  #unfinished = false;
  #attempts = 0;

  constructor(
    private readonly adapter: AgentAdapter,
    private readonly setup: Setup,
    private readonly runtime: Runtime,
  ) {
    const { features } = adapter;
    const has = (limit: "call-limit" | "request-limit") =>
      features.includes(limit) || features.includes("limits");
    this.#limits = {
      tool_calls: has("call-limit") ? setup.limits.tool_calls : null,
      model_requests: has("request-limit") ? setup.limits.model_requests : null,
    };
    this.#agent = adapter.build(this.#standIns());
  }

  async take(step: Step): Promise<void> {
    await this.#act(step);
    await this.runtime.settle();
    const run = this.#run;
    if (run === undefined || run.hung) return;
    const queues = [this.#requests, this.#reviews, this.#handlers];
    run.hung = !(await this.runtime.waitFor(() => !this.#run || queues.some(({ any }) => any)));
    if (run.hung) this.#record("hung");
  }

  async #act(step: Step): Promise<void> {
    switch (step.type) {
      case "prompt":
        if (!this.#run) this.#start("prompt", "Please settle the open invoices.");
        return;
      case "reply":
        if (!this.#requests.tell(0, structuredClone(step.calls))) return;
        this.#unfinished = step.calls.length > 0;
        return this.#record("model_replied", { calls: step.calls });
      case "finish":
        this.#handlers.tell(step.ref, step.outcome);
        return;
      case "decide": {
        const { ref, approved, amount } = step;
        if (this.#reviews.tell(ref, step)) this.#record("reviewed", { ref, approved, amount });
        return;
      }
      case "advance":
        await this.runtime.advance(step.ms);
        return this.#record("waited", { ms: step.ms });
      case "cancel":
        if (this.#run) this.#record("cancel_requested");
        return this.#run?.caller.abort();
      case "resume": {
        if (this.#run || !this.#unfinished) return;
        const raised = (limit: number | null) => (limit === null ? null : limit + step.extra);
        const { tool_calls, model_requests } = this.#limits;
        this.#limits = { tool_calls: raised(tool_calls), model_requests: raised(model_requests) };
        return this.#start("resume", null);
      }
      case "restart": {
        if (!this.#run || !this.#agent.checkpoint) return;
        const checkpoint = structuredClone(this.#agent.checkpoint());
        this.#restarts += 1;
        this.#handlers.forget();
        this.#agent = this.adapter.build(this.#standIns(), checkpoint);
        return this.#start("restart", null);
      }
    }
  }

  #start(by: string, prompt: string | null): void {
    this.#requests.forget();
    this.#reviews.forget();
    this.#unfinished = true;
    this.#record("run_started", { by, limits: this.#limits });
    const run = (this.#run = { caller: new AbortController(), hung: false });
    const end = (error: string | null) => {
      if (this.#run !== run) return;
      this.#run = undefined;
      this.#record("run_ended", { error });
    };
    (async () => this.#agent.run(prompt, { ...this.#limits }, run.caller.signal))().then(
      () => end(null),
      (error: unknown) => end(String(error)),
    );
  }

  /** The parts of one agent. Once a restart has dropped it, they record nothing, and never answer. */
  #standIns(): AgentStandIns {
    const { tools, guard, rewrites, after_hook_crashes_on: crashesOn } = this.setup;
    const { timeout_ms, max_attempts, concurrency, output_cap } = this.setup;
    const restarts = this.#restarts;
    const alive = () => restarts === this.#restarts;
    const ifAlive = <T>(act: () => Promise<T>) => (alive() ? act() : new Promise<T>(() => {}));

    const beforeCall = (args: JsonObject) => {
      const rewrite = rewrites.find(({ amount }) => amount === args.amount);
      if (rewrite === undefined) return args;
      if (alive()) this.#record("hook_rewrote", { ref: refOf(args), amount: rewrite.to });
      return { ...args, amount: structuredClone(rewrite.to) };
    };
    const afterCall = (args: unknown) => {
      if (integerAt(args, "amount") !== crashesOn) return;
      if (alive()) this.#record("hook_crashed", { ref: refOf(args) });
      throw new Error("the hook crashed");
    };
    return {
      model: (shown, signal) => ifAlive(() => this.#ask(shown, signal)),
      review: (args, signal) => ifAlive(() => this.#review(args, signal)),
      tools: tools.map((tool) => ({
        ...structuredClone(tool),
        description: `The ${tool.name} tool.`,
        handler: (args, signal) => ifAlive(() => this.#handle(tool.name, args, signal)),
      })),
      guard: guard ? (args) => allows(guard, integerAt(args, "amount")) : undefined,
      beforeCall: rewrites.length > 0 ? beforeCall : undefined,
      afterCall: crashesOn === null ? undefined : afterCall,
      ...{ timeout_ms, max_attempts, concurrency, output_cap },
    };
  }

  #ask(shown: Shown[], signal?: AbortSignal): Promise<ModelCall[]> {
    this.#record("model_asked", { shown });
    this.#requests.forget();
    return this.#requests.wait(0, signal);
  }

  async #review(args: unknown, signal?: AbortSignal): Promise<Review> {
    this.#record("review_asked", { ref: refOf(args) });
    const { approved, amount } = await this.#reviews.wait(refOf(args), signal);
    return amount === null ? { approved } : { approved, args: { ...Object(args), amount } };
  }

  async #handle(tool: string, args: unknown, signal?: AbortSignal): Promise<string> {
    const [attempt, ref] = [++this.#attempts, refOf(args)];
    this.#record("attempt_started", { attempt, tool, arguments: args ?? null });
    const outcome = await this.#handlers.wait(ref, signal).catch(() => "cancelled" as const);
    this.#record("attempt_ended", { attempt, outcome });
    if (outcome === "ok") return `receipt-${ref}.`;
    if (outcome === "long") return `receipt-${ref}.${"~".repeat(2000)}`;
    if (outcome === "cancelled") throw signal?.reason;
    if (outcome === "transient") throw this.adapter.transient();
    if (outcome === "timeout") throw new DOMException("the tool timed out", "TimeoutError");
    throw new Error("the tool crashed");
  }

  #record(type: string, fields: object = {}): void {
    this.runtime.record(type, { at_ms: this.runtime.now, ...fields });
  }
}

function allows(guard: NonNullable<Setup["guard"]>, amount: number | undefined): boolean {
  if (amount === guard.crashes_on) throw new Error("the guard crashed");
  return amount === undefined || amount <= guard.max_amount;
}

function integerAt(args: unknown, name: string): number | undefined {
  const value: unknown = Object(args)[name];
  return typeof value === "number" && Number.isInteger(value) ? value : undefined;
}

function refOf(args: unknown): number {
  return integerAt(args, "ref") ?? 0;
}
