import { agent, createRuntime, policy, rules } from "troupe";
import { scriptedModel } from "troupe/testing";

const emails = policy({ name: "emails", rule: rules.email(), action: "anonymize" });
const cards = policy({ name: "cards", rule: rules.card(), action: "redact" });
const secrets = policy({ name: "secrets", rule: rules.secrets(), action: "block" });

const desk = agent({
  name: "desk",
  model: scriptedModel(({ messages }) => String(messages.at(-1)?.content)), // repeats what it reads
  policies: { input: [emails, cards], tools: [cards], output: [secrets] },
});

const runtime = await createRuntime({ agents: [desk] });
const run = await runtime.run(desk, "ada@example.com paid with 4242 4242 4242 4242");
console.log(run.input); // [EMAIL_…] paid with [REDACTED]
console.log(run.output); // ada@example.com paid with [REDACTED]
