// node dist/ai-sdk/confirm.js
// Confirms the scoreboard's findings, and their fixes, on the real clock and without the suite.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { generateText, jsonSchema, stepCountIs, tool } from "ai";
import type { FlexibleSchema, ModelMessage } from "ai";
import { z } from "zod";
import { type Call, mockModel } from "./model.js";

const AMOUNT = z.object({ amount: z.int() });

function bank(inputSchema: FlexibleSchema<unknown> = AMOUNT, needsApproval = false) {
  const payments: unknown[] = [];
  async function execute(input: unknown) {
    await sleep(10);
    payments.push(input);
    return "paid";
  }
  return { payments, tools: { pay: tool({ inputSchema, needsApproval, execute }) } };
}

function pay(id: string, amount: unknown = 5): Call {
  return { id, tool: "pay", arguments: JSON.stringify({ amount }) };
}

function scripted(...replies: Call[][]) {
  return mockModel(async () => replies.shift() ?? []);
}

async function stepCountRestartsAtEachApproval() {
  async function paymentsUnderTwoSteps(needsApproval: boolean) {
    const { payments, tools } = bank(AMOUNT, needsApproval);
    const model = scripted(...["a", "b", "c", "d", "e"].map((id) => [pay(id)]));
    const messages: ModelMessage[] = [{ role: "user", content: "Pay." }];
    for (;;) {
      const result = await generateText({ model, tools, messages, stopWhen: stepCountIs(2) });
      const request = result.content.find((part) => part.type === "tool-approval-request");
      if (request === undefined) return payments.length;
      const { approvalId } = request;
      messages.push(...result.response.messages, {
        role: "tool",
        content: [{ type: "tool-approval-response", approvalId, approved: true }],
      });
    }
  }
  assert.equal(await paymentsUnderTwoSteps(false), 2);
  assert.equal(await paymentsUnderTwoSteps(true), 5);
}

async function aRepeatedIdRunsTwice() {
  const { payments, tools } = bank();
  await generateText({ model: scripted([pay("a"), pay("a")]), tools, prompt: "Pay." });
  assert.deepEqual(payments, [{ amount: 5 }, { amount: 5 }]);
}

async function aSecondCallUnderAnIdRunsUnseen() {
  const { payments, tools } = bank();
  const model = scripted([pay("a", 5), pay("a", 6)]);
  const { response } = await generateText({ model, tools, prompt: "Pay." });
  assert.deepEqual(payments, [{ amount: 5 }, { amount: 6 }]);
  assert.ok(!JSON.stringify(response.messages).includes('"amount":6'));
}

async function jsonSchemaAloneChecksNothing() {
  async function paymentsOfLots(schema: FlexibleSchema<unknown>) {
    const { payments, tools } = bank(schema);
    await generateText({ model: scripted([pay("a", "lots")]), tools, prompt: "Pay." });
    return payments;
  }
  const schema = { type: "object", properties: { amount: { type: "integer" } } } as const;
  function validate(value: unknown) {
    const { error } = AMOUNT.safeParse(value);
    return error ? { success: false as const, error } : { success: true as const, value };
  }
  assert.deepEqual(await paymentsOfLots(jsonSchema(schema)), [{ amount: "lots" }]);
  assert.deepEqual(await paymentsOfLots(jsonSchema(schema, { validate })), []);
  assert.deepEqual(await paymentsOfLots(AMOUNT), []);
}

for (const confirm of [
  stepCountRestartsAtEachApproval,
  aRepeatedIdRunsTwice,
  aSecondCallUnderAnIdRunsUnseen,
  jsonSchemaAloneChecksNothing,
]) {
  await confirm();
  console.log(`confirmed ${confirm.name}`);
}
