import type { Budget, Call, Event, PauseReason, Payload } from "./events.js";
import type { State, Step, ToolResult } from "./events.js";
import type { Hooks, Occasions, Topic } from "./hooks.js";
import { Progress } from "./progress.js";

export interface SessionOptions {
  planner(goal: string): Step[] | Promise<Step[]>;
  hooks: Hooks;
  budget: Budget;
  onState?(state: State): void;
}

/** A pull request, or with a null reason the end. `calls` are to be run, or to be reviewed. */
export type Reply = { reason: "tool_call" | PauseReason | null; calls: Call[] };

/** An input that the session cannot take in its state. Nothing has changed. */
export class IllegalInput extends Error {}

/** Plans and steps through a goal. It runs no tool: it returns each call to its caller. */
export class Session {
  readonly #log: Event[];
  readonly #now: Progress;
  #busy = false;

  /** With `log`, as it stood when control was with the caller, goes on from there. */
  constructor(
    private readonly options: SessionOptions,
    log: readonly Event[] = [],
  ) {
    this.#now = new Progress(options.budget);
    this.#log = log.map((event) => structuredClone(event));
    for (const event of this.#log) this.#now.apply(event);
  }

  get state(): State {
    return this.#now.state;
  }

  events(): Event[] {
    return structuredClone(this.#log);
  }

  run(goal: string): Promise<Reply> {
    const fresh = this.state === "IDLE" && this.#now.goal === undefined;
    return this.#take(fresh, "`run` needs a fresh session", async () => {
      this.#record({ type: "session.start", goal });
      this.#move("PLANNING");
    });
  }

  /** Resumes with one result for each requested call. */
  answer(results: ToolResult[]): Promise<Reply> {
    const { open } = this.#now;
    const answered = open.flatMap((call) =>
      results
        .filter(({ id }) => id === call.id)
        .slice(0, 1)
        .map((result) => ({ call, result })),
    );
    const awaited = open.length > 0 && [answered, results].every((a) => a.length === open.length);
    return this.#take(awaited, "these are not the results that are awaited", async () => {
      for (const { result } of answered) {
        if ("error" in result) this.#record({ type: "tool.error", ...result });
        else this.#record({ type: "tool.result", ...result });
      }
      this.#move("REFLECTING");
      for (const occasion of answered) await this.#notify("after_tool_call", occasion);
    });
  }

  /** Resumes a pause, with `extra` added to the limits. A review needs `allow`. */
  resume({ extra = {}, allow }: { extra?: Budget; allow?: boolean } = {}): Promise<Reply> {
    const { pause, underReview, limits } = this.#now;
    const legal = pause !== undefined && (underReview === undefined) === (allow === undefined);
    return this.#take(legal, "`resume` needs a pause, and `allow` just for a review", async () => {
      this.#record({ type: "session.resume", limits: extended(limits, extra), allow });
      if (pause) this.#move(pause.from);
      if (underReview && allow) this.#record({ type: "call.cleared", call: underReview });
      else if (underReview) await this.#skip(underReview, "rejected in review");
    });
  }

  close(): Promise<Reply> {
    return this.#take(this.state !== "DONE", "the session is over", () => this.#complete(true));
  }

  /** Takes one input, and works on until control must go back to the caller. */
  async #take(legal: boolean, objection: string, input: () => Promise<void>): Promise<Reply> {
    if (this.#busy) throw new IllegalInput("the session is at work on another input");
    if (!legal) throw new IllegalInput(objection);
    this.#busy = true;
    try {
      await input();
      for (;;) {
        if (this.state === "PLANNING") await this.#plan();
        else if (this.state === "EXECUTING") await this.#execute();
        else if (this.state === "REFLECTING") await this.#reflect();
        else return structuredClone(this.#reply());
      }
    } finally {
      this.#busy = false;
    }
  }

  #reply(): Reply {
    const { pause, underReview, open } = this.#now;
    if (pause) return { reason: pause.reason, calls: underReview ? [underReview] : [] };
    return { reason: this.state === "DONE" ? null : "tool_call", calls: open };
  }

  async #plan(): Promise<void> {
    const goal = this.#now.goal ?? "";
    await this.#notify("before_plan", { goal });
    try {
      this.#record({ type: "plan.draft", steps: await this.options.planner(goal) });
    } catch (error) {
      await this.#notify("on_error", { message: messageOf(error) });
      return this.#pause("error");
    }
    this.#record({ type: "plan.commit" });
    await this.#notify("after_plan", { steps: this.#now.plan });
    if (this.#now.plan.length === 0) await this.#complete(false);
    else this.#move("EXECUTING");
  }

  /** Does the next thing that the step needs: start it, check one call, or request the calls. */
  async #execute(): Promise<void> {
    const { inStep, cleared, unchecked } = this.#now;
    const [next] = unchecked;
    if (inStep && next === undefined && cleared.length === 0) return this.#move("REFLECTING");
    if (this.#left("timeMs") <= 0) return this.#pauseForBudget("timeMs");
    if (!inStep) return this.#startStep();
    if (next !== undefined && cleared.length < this.#left("toolCalls")) return this.#check(next);
    if (cleared.length === 0) return this.#pauseForBudget("toolCalls");
    for (const call of cleared) this.#record({ type: "tool.call", call });
    this.#move("AWAITING_TOOL");
  }

  async #startStep(): Promise<void> {
    if (this.#left("turns") <= 0) return this.#pauseForBudget("turns");
    const step = this.#step();
    this.#record({ type: "step.start", name: step.name });
    await this.#notify("before_step", { step });
  }

  async #check(planned: Call): Promise<void> {
    try {
      const occasion = { call: planned, review: false };
      const { call, review } = await this.options.hooks.fire("before_tool_call", occasion);
      const type = review ? "call.held" : "call.cleared";
      this.#record({ type, call: { ...planned, args: call.args } });
    } catch (error) {
      // A guard that crashed has approved nothing, so a crash is taken as a `HookAbort` is.
      return this.#skip(planned, messageOf(error));
    }
    if (this.#now.underReview) await this.#pause("review");
  }

  async #skip({ id }: Call, message: string): Promise<void> {
    this.#record({ type: "tool.error", id, error: `skipped: ${message}` });
    await this.#notify("on_error", { message });
  }

  async #reflect(): Promise<void> {
    const now = this.#now;
    if (now.unchecked.length > 0) return this.#move("EXECUTING");
    const step = this.#step();
    this.#record({ type: "step.end", name: step.name });
    await this.#notify("after_step", { step });
    if (now.mustReplan) this.#move("PLANNING");
    else if (now.cursor < now.plan.length) this.#move("EXECUTING");
    else await this.#complete(false);
  }

  async #pauseForBudget(limit: keyof Budget): Promise<void> {
    this.#record({ type: "budget.warn", limit });
    await this.#notify("on_budget_exceeded", { limit });
    await this.#pause("budget_exceeded");
  }

  async #pause(reason: PauseReason): Promise<void> {
    this.#record({ type: "session.pause", reason });
    this.#move("IDLE");
    await this.#notify("on_pause", { reason });
  }

  async #complete(closed: boolean): Promise<void> {
    this.#move("DONE");
    await this.#notify("on_complete", { closed });
    this.#record({ type: "session.complete" });
  }

  /** Fires a topic that decides nothing. A subscriber's crash is logged, and the work goes on. */
  async #notify<T extends Topic>(topic: T, occasion: Occasions[T]): Promise<void> {
    try {
      await this.options.hooks.fire(topic, occasion);
    } catch (error) {
      this.#record({ type: "hook.error", topic, message: messageOf(error) });
    }
  }

  #step(): Step {
    const step = this.#now.plan[this.#now.cursor];
    if (step === undefined) throw new Error("the cursor is past the end of the plan");
    return step;
  }

  #left(limit: keyof Budget): number {
    return this.#now.left(limit, Date.now());
  }

  #move(to: State): void {
    this.#record({ type: "state.change", to });
    this.options.onState?.(to);
  }

  #record(payload: Payload): void {
    const event = structuredClone({ ...payload, at: Date.now() });
    this.#now.apply(event);
    this.#log.push(event);
  }
}

function extended(limits: Budget, extra: Budget): Budget {
  const sum = (name: keyof Budget) =>
    limits[name] === undefined ? undefined : limits[name] + (extra[name] ?? 0);
  return { turns: sum("turns"), toolCalls: sum("toolCalls"), timeMs: sum("timeMs") };
}

function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
