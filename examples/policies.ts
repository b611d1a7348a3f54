import { agent, createRuntime, memoryStore, policy, rules, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const sendReceipt = tool({
  name: "send_receipt",
  inputSchema: z.object({ to: z.email() }),
  execute: ({ to }) => console.log(`The tool got ${to}`),
});

const model = scriptedModel(({ messages }) => {
  const to = /\[EMAIL_\w+\]/.exec(String(messages[0]?.content))?.[0];
  if (messages.length > 1) return `Sent to ${to}.`;
  console.log(`The model read: ${messages[0]?.content}`);
  return { toolCalls: [{ name: "send_receipt", args: { to } }] };
});

// #region policies
const desk = agent({
  name: "desk",
  model,
  tools: [sendReceipt],
  policies: {
    input: [
      policy({ name: "pin", rule: /PIN \d{4}/, action: "redact" }),
      policy({ name: "email", rule: rules.email(), action: "anonymize" }),
    ],
    tools: [policy({ name: "sql", rule: /drop table/i, action: "block" })],
    output: [policy({ name: "promises", rule: /guarantee/i, action: "feedback", message: "Promise nothing." })],
  },
});
const runtime = await createRuntime({ agents: [desk], store: memoryStore() });

const run = await runtime.run(desk, "Send my receipt to buyer@example.com. PIN 1234.");
// The model read: Send my receipt to [EMAIL_…]. [REDACTED].
// The tool got buyer@example.com
console.log(run.output); // Sent to buyer@example.com.
// #endregion

await runtime.close();
