import { agent, createRuntime, memoryStore } from "troupe";
import { scriptedModel } from "troupe/testing";

const model = scriptedModel(["Noted."]);

// Stands in for a small, cheap model.
const smallModel = scriptedModel(({ messages: [system, material] }) => {
  const job = /^Memory job: (\w+)/.exec(String(system?.content))?.[1] ?? "";
  const answers: Record<string, object> = {
    profile: { found: [{ field: "city", text: "Oslo" }] },
    memory: { found: [{ text: "Drinks green tea." }] },
    culture: { found: [{ text: "The Oslo shop shuts at six." }] },
  };
  if (job !== "evaluation") return JSON.stringify(answers[job] ?? { found: [] });
  const candidates: { candidate: number }[] = JSON.parse(String(material?.content)).candidates;
  const verdicts = candidates.map(({ candidate }) => ({ candidate, reusable: true, relevant: true, risky: false }));
  return JSON.stringify({ verdicts });
});

// #region agent
const shop = agent({ name: "shop", model, memory: { model: smallModel, culture: true } });
const runtime = await createRuntime({ agents: [shop], store: memoryStore() });

const run = await runtime.run(shop, "I live in Oslo and drink green tea. Your shop here shuts at six.", {
  userId: "u1",
});
// #endregion

// #region approve
const followUp = await runtime.memory.settled(run.id);
if (followUp?.status === "PAUSED") {
  for (const { id, args } of followUp.pending) {
    console.log(args); // { text: "The Oslo shop shuts at six.", replaces: [] }
    await runtime.resume(followUp.id, { [id]: { approve: true } });
  }
}
// #endregion

// #region calls
const owner = { agent: shop, userId: "u1" };
const added = await runtime.memory.add(owner, { text: "Pays by invoice." });
console.log(await runtime.memory.list(owner));
console.log(await runtime.memory.search(owner, "Which tea?"));
await runtime.memory.delete(owner, added.id);
// #endregion

await runtime.close();
