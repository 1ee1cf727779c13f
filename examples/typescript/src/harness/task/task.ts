import { Ajv2020 } from "ajv/dist/2020.js";
import type { JsonObject } from "../json.js";
import { POST_PROCESSORS, type PostProcess } from "./post-process.js";
import { parseStrictly } from "./strict-json.js";

const METRICS = {
  arithmetic: ["exact_match", "f1"],
  mcq: ["exact_match", "accuracy"],
  classification: ["exact_match", "accuracy", "f1"],
  summary: ["exact_match", "f1", "bleu_4", "rouge_l"],
  code_exec: ["code_exec"],
} as const;

export type Task = {
  task_id: string;
  category: keyof typeof METRICS;
  prompt: string;
  targets: string[];
  metric_name: (typeof METRICS)[keyof typeof METRICS][number];
  post_process: PostProcess;
  few_shot_examples?: { prompt: string; completion: string }[];
  metadata?: JsonObject;
};

export type BadLine = { line: number; message: string };

const text = { type: "string" };
const inCategory = (category: string, properties: object) => ({
  if: { properties: { category: { const: category } } },
  then: { properties },
});

const ajv = new Ajv2020({ strictTypes: false });
const isTask = ajv.compile<Task>({
  type: "object",
  required: ["task_id", "category", "prompt", "targets", "metric_name", "post_process"],
  additionalProperties: false,
  properties: {
    task_id: { ...text, pattern: "^\\P{White_Space}+$" },
    category: { enum: Object.keys(METRICS) },
    prompt: { ...text, pattern: "\\P{White_Space}$" },
    targets: { type: "array", items: text, minItems: 1 },
    metric_name: text,
    post_process: { enum: Object.keys(POST_PROCESSORS) },
    few_shot_examples: {
      type: "array",
      maxItems: 8,
      items: {
        type: "object",
        required: ["prompt", "completion"],
        additionalProperties: false,
        properties: { prompt: text, completion: text },
      },
    },
    metadata: { type: "object" },
  },
  allOf: [
    ...Object.entries(METRICS).map(([name, own]) =>
      inCategory(name, { metric_name: { enum: own } }),
    ),
    inCategory("mcq", { targets: { maxItems: 1, items: { enum: [..."ABCDE"] } } }),
  ],
});

export function toTask(record: unknown): Task {
  if (!isTask(record)) throw new Error(ajv.errorsText(isTask.errors, { dataVar: "record" }));
  return record;
}

/** Reads a task file. A blank line is skipped; a bad one is reported, and costs no other. */
export function readTasks(file: Uint8Array): { tasks: Task[]; badLines: BadLine[] } {
  const utf8 = new TextDecoder("utf-8", { fatal: true });
  const tasks = new Map<string, Task>();
  const badLines: BadLine[] = [];
  for (let start = 0, line = 1; start < file.length; line += 1) {
    const feed = file.indexOf(0x0a, start);
    const bytes = file.subarray(start, feed < 0 ? file.length : feed);
    start += bytes.length + 1;
    try {
      const json = utf8.decode(bytes);
      if (json.trim() === "") continue;
      const task = toTask(parseStrictly(json));
      if (tasks.has(task.task_id)) throw new Error(`the id ${task.task_id} is taken`);
      tasks.set(task.task_id, task);
    } catch (error) {
      badLines.push({ line, message: String(error) });
    }
  }
  return { tasks: [...tasks.values()], badLines };
}

export function renderPrompt({ few_shot_examples: examples = [], prompt }: Task): string {
  return [...examples.map((shot) => `${shot.prompt} ${shot.completion}`), prompt].join("\n\n");
}
