import { Console } from "node:console";
import { createInterface } from "node:readline";
import { NotJudged, type Part, Runtime } from "./runtime.js";

// Standard output is for responses alone.
globalThis.console = new Console(process.stderr);

// A set-up and its steps go to their part unread: only the part knows their types.
type Request = { id: number } & (
  | { method: "hello" | "close" }
  | { method: "open"; params: { part: string; setup: never; seed: number } }
  | { method: "step"; params: { step: never } }
);

/** Answers the suite on standard input and output, and exits when the input ends. */
export async function serve(parts: Record<string, Part>): Promise<never> {
  let world: { runtime: Runtime; take(step: never): Promise<void> } | undefined;

  async function resultOf(request: Request): Promise<string> {
    switch (request.method) {
      case "hello": {
        const offered = Object.entries(parts).map(([name, part]) => [name, part.features]);
        return JSON.stringify({ protocol: 1, parts: Object.fromEntries(offered) });
      }
      case "open": {
        const { part: name, setup, seed } = request.params;
        const part = parts[name];
        if (part === undefined) throw new Error(`this adapter has no part named ${name}`);
        const runtime = new Runtime(seed);
        world = { runtime, take: part.open(setup, runtime) };
        return "{}";
      }
      case "step":
        if (world === undefined) throw new Error("`step` came before `open`");
        await world.take(request.params.step);
        return `{"facts":${world.runtime.takeFacts()}}`;
      case "close":
        world = undefined; // Its timers cannot fire before the next `open` drops them.
        return "{}";
      default:
        throw new Error(`unknown method in ${JSON.stringify(request)}`);
    }
  }

  for await (const line of createInterface({ input: process.stdin })) {
    const request: Request = JSON.parse(line);
    const body = await resultOf(request).then(
      (result) => `"result":${result}`,
      (error: unknown) => `"error":${JSON.stringify(errorOf(error))}`,
    );
    const response = `{"jsonrpc":"2.0","id":${request.id},${body}}\n`;
    await new Promise((resolve) => process.stdout.write(response, resolve));
  }
  process.exit(0);
}

function errorOf(error: unknown): { code: number; message: string } {
  if (error instanceof NotJudged) return { code: 1, message: error.message };
  return { code: 3, message: (error instanceof Error && error.stack) || String(error) };
}
