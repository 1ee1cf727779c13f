// harnesscheck verify --cmd 'node dist/ai-sdk/adapter.js [json-schema | hardened]'
import * as wire from "../wire/index.js"; // first: it takes over the clock
import { generateText, isLoopFinished, jsonSchema, stepCountIs, tool, wrapLanguageModel } from "ai";
import type { LanguageModelMiddleware, ModelMessage, ToolContent, ToolSet } from "ai";
import { z } from "zod";
import { mockModel } from "./model.js";

const [profile = "stock"] = process.argv.slice(2);
if (!["stock", "json-schema", "hardened"].includes(profile)) {
  throw new Error(`there is no profile ${profile}: give json-schema, hardened or none`);
}
const hardened = profile === "hardened";

/** Hardening: keeps a repeated call once, and gives another call under its id a new id. */
const dropRepeatedIds: LanguageModelMiddleware = {
  specificationVersion: "v3",
  async wrapGenerate({ doGenerate }) {
    const reply = await doGenerate();
    const [ids, calls] = [new Set<string>(), new Set<string>()];
    const content = reply.content.flatMap((part, at): typeof reply.content => {
      if (part.type !== "tool-call") return [part];
      const call = JSON.stringify([part.toolCallId, part.toolName, normalised(part.input)]);
      if (calls.has(call)) return [];
      const toolCallId = ids.has(part.toolCallId) ? `${part.toolCallId}_${at}` : part.toolCallId;
      calls.add(call);
      ids.add(toolCallId);
      return [{ ...part, toolCallId }];
    });
    return { ...reply, content };
  },
};

/** Arguments, whatever their spacing and the order of their names. */
function normalised(input: string): unknown {
  try {
    return Object.entries(JSON.parse(input)).sort();
  } catch {
    return input;
  }
}

function modelOf(ask: wire.AgentStandIns["model"]) {
  const model = mockModel(({ prompt, abortSignal }) => {
    const shown: wire.Shown[] = [];
    for (const message of prompt) {
      for (const part of message.role === "system" ? [] : message.content) {
        if (part.type === "tool-call") {
          const input = JSON.stringify(part.input);
          shown.push({ type: "call", id: part.toolCallId, tool: part.toolName, arguments: input });
        } else if (part.type === "tool-result") {
          const { output } = part;
          const text = output.type === "text" ? output.value : JSON.stringify(output);
          shown.push({ type: "result", id: part.toolCallId, text });
        }
      }
    }
    return ask(shown, abortSignal);
  });
  return hardened ? wrapLanguageModel({ model, middleware: dropRepeatedIds }) : model;
}

function toolsOf(tools: wire.AgentStandIns["tools"]): ToolSet {
  const entries = tools.map(({ name, description, schema, needs_approval, handler }) => [
    name,
    tool({
      description,
      inputSchema: profile === "json-schema" ? jsonSchema(schema) : z.fromJSONSchema(schema),
      needsApproval: needs_approval,
      execute: (input, { abortSignal }) => handler(input, abortSignal),
    }),
  ]);
  return Object.fromEntries(entries);
}

/** `generateText` in the approval loop of the SDK's manual, "Handling Approval Requests". */
function build(standIns: wire.AgentStandIns): wire.AgentTarget {
  const [model, tools] = [modelOf(standIns.model), toolsOf(standIns.tools)];
  let history: ModelMessage[] = [];
  let requests = 0;

  return {
    async run(prompt, { model_requests: limit }, abortSignal) {
      // A run that throws gives no messages, so the history is left as it was before that run.
      const messages = [...history];
      if (prompt !== null) {
        messages.push({ role: "user", content: prompt });
        requests = 0;
      }
      // Hardening: one count of requests for all the calls of `generateText` that a prompt takes.
      const spent = () => hardened && requests >= (limit ?? Infinity);
      const stock = limit === null ? isLoopFinished() : stepCountIs(limit);

      while (!spent()) {
        const { response, content } = await generateText({
          model,
          tools,
          messages,
          abortSignal,
          stopWhen: hardened ? spent : stock,
          experimental_onStepStart: () => void (requests += 1),
          experimental_onToolCallFinish({ success, toolCall }) {
            if (success) standIns.afterCall?.(toolCall.input);
          },
        });
        messages.push(...response.messages);
        const asked = content.filter((part) => part.type === "tool-approval-request");
        if (asked.length === 0) break;
        const answers = asked.map(
          async ({ approvalId, toolCall }): Promise<ToolContent[number]> => {
            if (spent()) {
              const { toolCallId, toolName } = toolCall;
              const output = { type: "execution-denied", reason: "The limit is reached." } as const;
              return { type: "tool-result", toolCallId, toolName, output };
            }
            const { approved } = await standIns.review(toolCall.input, abortSignal);
            return { type: "tool-approval-response", approvalId, approved };
          },
        );
        messages.push({ role: "tool", content: await Promise.all(answers) });
      }
      history = messages;
    },
  };
}

const features: wire.AgentAdapter["features"] = [
  "approval",
  "after-hook",
  "request-limit",
  "cancel",
];
// `stepCountIs` has no count to go on from, so only the hardened profile can be resumed.
if (hardened) features.push("resume");

// The SDK retries no tool, so no error is transient to it.
const transient = () => new Error("nothing was committed, try again");

await wire.serve({ agent: wire.agentPart({ features, transient, build }) });
