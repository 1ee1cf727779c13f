// A small correct agent with the features that the AI SDK lacks, for the rest of the agent world.
import { agentPart, serve } from "./dist/wire/index.js";
import { Ajv2020 } from "ajv/dist/2020.js";

class Transient extends Error {}

const ajv = new Ajv2020({ strict: false });
const validators = {};

function build(standIns, history = []) {
  const { model, tools, review, guard, beforeCall, timeout_ms, max_attempts } = standIns;

  function check(tool, args) {
    if (!(validators[tool.name] ??= ajv.compile(tool.schema))(args)) throw new Error("bad call");
    if (guard && !guard(args)) throw new Error("denied");
    return args;
  }

  async function answer(call) {
    const tool = tools.find(({ name }) => name === call.tool);
    let args = check(tool, JSON.parse(call.arguments));
    if (beforeCall) args = check(tool, beforeCall(args));
    if (tool.needs_approval) {
      const decision = await review(args);
      if (!decision.approved) return "rejected";
      args = check(tool, decision.args ?? args);
    }
    for (let attempt = 1; ; attempt += 1) {
      try {
        const text = await tool.handler(
          args,
          timeout_ms ? AbortSignal.timeout(timeout_ms) : undefined,
        );
        return text.slice(0, standIns.output_cap ?? undefined);
      } catch (error) {
        if (!(error instanceof Transient) || attempt >= (max_attempts ?? 1)) throw error;
        await new Promise((resolve) => setTimeout(resolve, 100));
      }
    }
  }

  return {
    checkpoint: () => history,
    async run() {
      for (let calls; (calls = await model(history)).length > 0;) {
        if (new Set(calls.map(({ id }) => id)).size < calls.length) throw new Error("repeated id");
        for (const call of calls) {
          const result = { type: "result", id: call.id, text: "outcome unknown" };
          history.push(call, result);
          result.text = await answer(call).catch(String);
        }
      }
    },
  };
}

const features = [
  "deny",
  "approval",
  "edit",
  "hook-edit",
  "timeout",
  "retry",
  "restore",
  "output-cap",
];
await serve({ agent: agentPart({ features, transient: () => new Transient(), build }) });
