import type { Budget, Call, Event, PauseReason, State, Step } from "./events.js";

const MOVES: Record<State, State[]> = {
  IDLE: ["PLANNING", "EXECUTING", "REFLECTING", "DONE"],
  PLANNING: ["EXECUTING", "IDLE", "DONE"],
  EXECUTING: ["AWAITING_TOOL", "REFLECTING", "IDLE", "DONE"],
  AWAITING_TOOL: ["REFLECTING", "DONE"],
  REFLECTING: ["EXECUTING", "PLANNING", "IDLE", "DONE"],
  DONE: [],
};

/** All that a session knows. Only `apply` changes it, so the event log alone rebuilds it. */
export class Progress {
  state: State = "IDLE";
  goal: string | undefined;
  pause: { reason: PauseReason; from: State; at: number } | undefined;
  plan: Step[] = [];
  cursor = 0;
  inStep = false;
  mustReplan = false;
  /** The calls of this step: not yet shown to the hooks, let through by them, and requested. */
  unchecked: Call[] = [];
  cleared: Call[] = [];
  open: Call[] = [];
  underReview: Call | undefined;
  #draft: Step[] = [];
  #turns = 0;
  #toolCalls = 0;
  #clockZero = 0;

  constructor(public limits: Budget) {}

  /** What is left of a limit. The clock stands still during a pause. */
  left(limit: keyof Budget, now: number): number {
    const used = { turns: this.#turns, toolCalls: this.#toolCalls, timeMs: now - this.#clockZero };
    return (this.limits[limit] ?? Infinity) - used[limit];
  }

  apply(event: Event): void {
    switch (event.type) {
      case "state.change":
        if (!MOVES[this.state].includes(event.to)) {
          throw new Error(`there is no move from ${this.state} to ${event.to}`);
        }
        this.state = event.to;
        break;
      case "session.start":
        this.goal = event.goal;
        this.#clockZero = event.at;
        break;
      case "plan.draft":
        this.#draft = event.steps;
        break;
      case "plan.commit":
        this.plan = this.#draft;
        this.cursor = 0;
        this.mustReplan = false;
        break;
      case "step.start":
        this.#turns += 1;
        this.inStep = true;
        this.unchecked = (this.plan[this.cursor]?.calls ?? []).map((call, index) => ({
          ...call,
          id: `${this.#turns}.${index + 1}`,
        }));
        break;
      case "call.cleared":
        this.#forget(event.call.id);
        this.cleared.push(event.call);
        break;
      case "call.held":
        this.#forget(event.call.id);
        this.underReview = event.call;
        break;
      case "tool.call":
        this.#forget(event.call.id);
        this.#toolCalls += 1;
        this.open.push(event.call);
        break;
      case "tool.result":
        this.#forget(event.id);
        break;
      case "tool.error":
        this.#forget(event.id);
        this.mustReplan ||= event.error === "schema" || event.error === "not_found";
        break;
      case "step.end":
        this.inStep = false;
        this.cursor += 1;
        break;
      case "session.pause":
        this.pause = { reason: event.reason, from: this.state, at: event.at };
        break;
      case "session.resume":
        this.limits = event.limits;
        this.#clockZero += event.at - (this.pause?.at ?? event.at);
        this.pause = undefined;
        break;
      case "session.complete":
        this.pause = undefined;
        this.open = [];
        break;
    }
  }

  #forget(id: string): void {
    const other = (call: Call) => call.id !== id;
    this.unchecked = this.unchecked.filter(other);
    this.cleared = this.cleared.filter(other);
    this.open = this.open.filter(other);
    if (this.underReview?.id === id) this.underReview = undefined;
  }
}
