import { agent, createRuntime, memoryStore, policy, rules, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const sendReceipt = tool({
  name: "send_receipt",
  inputSchema: z.object({ to: z.email() }),
  execute: ({ to }) => `Sent to ${to}.`,
});

const model = scriptedModel(({ messages }) => {
  const last = messages.at(-1);
  const text = String(last?.content);
  if (last?.role === "tool") return text;
  return { toolCalls: [{ name: "send_receipt", args: { to: /\[EMAIL_\w+\]/.exec(text)?.[0] } }] };
});

// #region policies
const emails = policy({ name: "emails", rule: rules.email(), action: "anonymize" });
const cards = policy({ name: "cards", rule: rules.card(), action: "redact" });
const secrets = policy({ name: "secrets", rule: rules.secrets(), action: "block" });
const promises = policy({
  name: "promises",
  rule: rules.words(["guarantee"]),
  action: "feedback",
  message: "Promise nothing.",
});

const desk = agent({
  name: "desk",
  model,
  tools: [sendReceipt],
  policies: { input: [emails, cards], tools: [cards, secrets], output: [secrets, promises] },
});
const runtime = await createRuntime({ agents: [desk], store: memoryStore() });

const run = await runtime.run(desk, "I paid with 4242 4242 4242 4242. Mail the receipt to ada@example.com");
console.log(run.input); // I paid with [REDACTED]. Mail the receipt to [EMAIL_…]
console.log(run.output); // Sent to ada@example.com.
// #endregion

await runtime.close();
