import { type JsonObject, NotJudged, type Part, type Runtime } from "./runtime.js";

type PostProcess =
  | "none"
  | "strip_whitespace"
  | "lower"
  | "extract_first_line"
  | "extract_letter"
  | "extract_code_block";

type Reading = { accepted: unknown[]; badLines: number[] };

/** Leave out what the target lacks: its rules are then not judged. */
export interface TaskAdapter {
  read?(file: Buffer): Reading | Promise<Reading>;
  render?(record: JsonObject): string | Promise<string>;
  process?(rule: PostProcess, generation: string): string | Promise<string>;
}

type Line = string | { hex: string };
type Step =
  | { type: "read"; lines: Line[] }
  | { type: "render"; record: JsonObject }
  | { type: "process"; rule: PostProcess; generation: string };

export function taskPart(adapter: TaskAdapter): Part<object, Step> {
  return { features: [], open: (_, runtime) => (step) => take(adapter, step, runtime) };
}

async function take(adapter: TaskAdapter, step: Step, runtime: Runtime): Promise<void> {
  const { type: _, ...fields } = step;

  // A plain `await`, for a reader may go through real files or streams.
  async function report<T>(fact: string, call: () => T | Promise<T>, tell: (value: T) => object) {
    let value: T;
    try {
      value = await call();
    } catch (error) {
      return runtime.record("raised", { step, error: String(error) });
    }
    runtime.record(fact, { ...fields, ...tell(value) });
  }

  const { read, render, process } = adapter;
  if (step.type === "read" && read) {
    await report("was_read", () => read(fileOf(step.lines)), fieldsOf);
  } else if (step.type === "render" && render) {
    const record = structuredClone(step.record);
    await report(
      "rendered",
      () => render(record),
      (prompt) => ({ prompt }),
    );
  } else if (step.type === "process" && process) {
    await report(
      "processed",
      () => process(step.rule, step.generation),
      (answer) => ({ answer }),
    );
  }
}

function fileOf(lines: Line[]): Buffer {
  const bytes = (line: Line) =>
    typeof line === "string" ? Buffer.from(line) : Buffer.from(line.hex, "hex");
  return Buffer.concat(lines.flatMap((line) => [bytes(line), Buffer.from("\n")]));
}

function fieldsOf({ accepted, badLines }: Reading): object {
  return {
    accepted: accepted.map(writable),
    bad_lines: [...new Set(badLines)].sort((a, b) => a - b),
  };
}

function writable(record: unknown): unknown {
  const isObject = typeof record === "object" && record !== null && !Array.isArray(record);
  const spelled = (_: string, value: unknown) =>
    typeof value === "number" && !Number.isFinite(value) ? String(value) : value;
  try {
    return JSON.parse(JSON.stringify(isObject ? record : { "": record }, spelled));
  } catch (error) {
    if (error instanceof RangeError) throw new NotJudged("a record is nested too deep to write");
    throw error;
  }
}
