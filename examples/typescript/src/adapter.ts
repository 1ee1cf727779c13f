// harnesscheck verify --cmd 'node dist/adapter.js'
import * as wire from "./wire/index.js"; // first: it takes over the clock
import { Dispatcher } from "./harness/dispatch/dispatcher.js";
import { TransientError } from "./harness/dispatch/envelope.js";
import { countTokens, GateChain } from "./harness/gate/chain.js";
import type { Budget, Event } from "./harness/loop/events.js";
import { HookAbort, Hooks } from "./harness/loop/hooks.js";
import { Session } from "./harness/loop/session.js";
import { POST_PROCESSORS } from "./harness/task/post-process.js";
import { readTasks, renderPrompt, toTask } from "./harness/task/task.js";

const dispatch = wire.dispatchPart({
  features: ["codes", "call-budget", "keys", "concurrency", "cancel", "full-schema", "deadline"],
  transient: () => new TransientError("try again"),
  build(settings, tools) {
    const dispatcher = new Dispatcher({
      tools,
      maxAttempts: settings.max_attempts,
      timeoutMs: settings.timeout_ms,
      keyLifetimeMs: settings.key_lifetime_ms,
      concurrency: settings.concurrency ?? undefined,
      callBudget: settings.call_budget ?? undefined,
      deadlineMs: settings.deadline_ms ?? undefined,
    });
    return (tool, args, key, signal) =>
      dispatcher.call(tool, args, { key: key ?? undefined, signal });
  },
});

const gate = wire.gatePart({
  features: ["regex", "custom-gates", "output-cap", "per-tool-budget", "refresh"],
  count: countTokens,
  build(settings, { handler, custom }) {
    const chain = new GateChain({
      ...settings,
      allowed: settings.allowed ?? undefined,
      window: settings.window ?? undefined,
      budget: settings.budget ?? undefined,
      cap: settings.cap ?? undefined,
      custom: custom.map(({ name, deny }) => ({ name, deny: (call) => deny(call.tool) })),
    });
    return {
      async ask(turn, tool, args) {
        const shown = await chain.run({ turn, tool, args }, async (c) => handler(c.tool, c.args));
        return shown.text;
      },
      outcomes: () => chain.outcomes.map(({ call, ...verdict }) => ({ ...call, ...verdict })),
      rows: () => chain.ledger.rows,
      refusals: () => chain.refusals,
    };
  },
});

const loop = wire.loopPart<Event>({
  features: [
    "replay",
    "close",
    "step-ids",
    "replan",
    "review",
    "batches",
    "result-values",
    "every-state",
  ],
  describe: ({ type, at: _, ...data }) => ({ type, data }),
  build({ budget, planner, subscribers, moved }, log) {
    const options = {
      planner,
      hooks: hooksOf(subscribers),
      budget: limits(budget),
      onState: moved,
    };
    const session = new Session(options, log);
    return {
      state: () => session.state,
      events: () => session.events(),
      run: (goal) => session.run(goal),
      answer: (results) => session.answer(results),
      resume: (extra) => session.resume(extra ? { extra: limits(extra) } : {}),
      decide: (allow) => session.resume({ allow }),
      close: () => session.close(),
    };
  },
});

function limits({ turns, tool_calls, time_ms }: wire.Budget): Budget {
  return {
    turns: turns ?? undefined,
    toolCalls: tool_calls ?? undefined,
    timeMs: time_ms ?? undefined,
  };
}

function hooksOf(subscribers: wire.LoopStandIns["subscribers"]): Hooks {
  const hooks = new Hooks();
  for (const tell of subscribers) {
    for (const topic of wire.TOPICS) {
      hooks.on(topic, (occasion) => {
        if ("review" in occasion) {
          const { call } = occasion;
          const wish = tell(topic, { name: call.tool, args: call.args });
          if (wish.abort) throw new HookAbort(wish.abort);
          if (wish.args) call.args = wish.args;
          if (wish.review) occasion.review = true;
        } else if ("result" in occasion && "call" in occasion && "value" in occasion.result) {
          tell(topic, { name: occasion.call.tool, value: occasion.result.value });
        } else if ("call" in occasion) tell(topic, { name: occasion.call.tool });
        else if ("step" in occasion) tell(topic, { name: occasion.step.name });
        else if ("message" in occasion) tell(topic, occasion);
        else tell(topic);
      });
    }
  }
  return hooks;
}

const task = wire.taskPart({
  read(file) {
    const { tasks, badLines } = readTasks(file);
    return { accepted: tasks, badLines: badLines.map(({ line }) => line) };
  },
  render: (record) => renderPrompt(toTask(record)),
  process: (rule, generation) => POST_PROCESSORS[rule](generation),
});

await wire.serve({ dispatch, gate, loop, task });
