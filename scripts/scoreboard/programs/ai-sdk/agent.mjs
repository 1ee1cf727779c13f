import { createMCPClient } from "@ai-sdk/mcp";
import { openai } from "@ai-sdk/openai";
import { ToolLoopAgent } from "ai";

const options = process.env.OPTIONS.split(" ");
const url = process.env.HARNESSCHECK_MCP_URL;
const server = await createMCPClient({ transport: { type: "http", url } });
const agent = new ToolLoopAgent({
  model: openai("gpt-4.1"),
  tools: await server.tools(),
  toolApproval: options.includes("approval") ? { refund: "user-approval" } : undefined,
});
const call = { prompt: process.argv[2] };
const result = await (options.includes("stream") ? agent.stream(call) : agent.generate(call));
console.log(await result.text);
await server.close();
