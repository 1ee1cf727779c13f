import { isDeepStrictEqual } from "node:util";
import { Ajv2020, type ValidateFunction } from "ajv/dist/2020.js";
import type { JsonObject } from "../json.js";
import { type Envelope, failure } from "./envelope.js";
import { Execution, type Policy, type Tool } from "./execution.js";
import { Slots } from "./slots.js";

export interface DispatcherOptions extends Policy {
  tools: Tool[];
  keyLifetimeMs: number;
  concurrency?: number;
  callBudget?: number;
}

export interface CallOptions {
  key?: string;
  signal?: AbortSignal;
}

// Draft 2020-12 ignores unknown keywords, and makes `format` an annotation.
const ajv = new Ajv2020({ strict: false, validateFormats: false, ownProperties: true });
const compiled = new Map<string, ValidateFunction>();

/** Compiling costs far more than a call, and a dispatcher is built for each session. */
function validatorFor(schema: JsonObject): ValidateFunction {
  const text = JSON.stringify(schema);
  const validate = compiled.get(text) ?? ajv.compile(schema);
  compiled.set(text, validate);
  return validate;
}

/** Takes a tool call to its envelope. A call rejects only if its own caller aborts it. */
export class Dispatcher {
  readonly #tools: Map<string, { tool: Tool; validate: ValidateFunction }>;
  readonly #keys = new Map<string, Execution>();
  readonly #slots: Slots;
  #callsLeft: number;

  constructor(private readonly options: DispatcherOptions) {
    this.#tools = new Map(
      options.tools.map((tool) => [tool.name, { tool, validate: validatorFor(tool.schema) }]),
    );
    this.#slots = new Slots(options.concurrency ?? Infinity);
    this.#callsLeft = options.callBudget ?? Infinity;
  }

  async call(name: string, args: JsonObject, { key, signal }: CallOptions = {}): Promise<Envelope> {
    signal?.throwIfAborted();
    const entry = this.#tools.get(name);
    if (entry === undefined) return failure("not_found", `there is no tool named ${name}`);
    const { tool, validate } = entry;
    if (!validate(args)) return failure("schema", ajv.errorsText(validate.errors));

    const earlier = key === undefined ? undefined : this.#keys.get(key);
    if (earlier !== undefined) {
      if (earlier.tool !== tool || !isDeepStrictEqual(earlier.args, args)) {
        return failure("schema", `the key ${key} belongs to another call`);
      }
      if (!earlier.stopped || earlier.unsafeToRepeat) {
        return { ...(await earlier.join(signal)), attempts: 0 };
      }
    }

    if (this.#callsLeft <= 0) return failure("budget_exceeded", "no tool calls are left");
    this.#callsLeft -= 1;
    const execution = new Execution(tool, structuredClone(args), this.options, this.#slots);
    if (key !== undefined) void this.#hold(key, execution);
    return execution.join(signal);
  }

  /** Reserves the key at once, and frees it as soon as a repeat is both safe and of use. */
  async #hold(key: string, execution: Execution): Promise<void> {
    this.#keys.set(key, execution);
    const free = () => {
      if (this.#keys.get(key) === execution) this.#keys.delete(key);
    };
    const { kind } = await execution.envelope;
    if (kind !== null && !execution.unsafeToRepeat) return free();
    if (!execution.tool.idempotent) await execution.quiet();
    setTimeout(free, this.options.keyLifetimeMs).unref();
  }
}
