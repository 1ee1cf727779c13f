import { MockLanguageModelV3 } from "ai/test";

type Request = Parameters<MockLanguageModelV3["doGenerate"]>[0];
export type Call = { id: string; tool: string; arguments: string };

/** The SDK's mock model, which answers with the calls that `reply` gives, or if none with text. */
export function mockModel(reply: (request: Request) => Promise<Call[]>): MockLanguageModelV3 {
  return new MockLanguageModelV3({
    async doGenerate(request) {
      const calls = (await reply(request)).map((call) => ({
        type: "tool-call" as const,
        toolCallId: call.id,
        toolName: call.tool,
        input: call.arguments,
      }));
      return {
        content: calls.length > 0 ? calls : [{ type: "text", text: "Done." }],
        finishReason: { unified: calls.length > 0 ? "tool-calls" : "stop", raw: undefined },
        usage: {
          inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
          outputTokens: { total: 1, text: 1, reasoning: 0 },
        },
        warnings: [],
      };
    },
  });
}
