import { mkdirSync, writeFileSync } from "node:fs";
import { agent, createRuntime, openaiEmbedder } from "troupe";
import { scriptedModel } from "troupe/testing";

mkdirSync(".troupe/handbook", { recursive: true });
writeFileSync(".troupe/handbook/refunds.md", "# Refunds\n\n## Timing\n\nA refund takes five working days.\n");
const folder = ".troupe/handbook";
const model = scriptedModel(["Five working days."]);

// #region base
const desk = agent({ name: "desk", model, knowledge: "handbook" });
const runtime = await createRuntime({ agents: [desk] });

await runtime.knowledge("handbook").add(folder, {
  onProgress: ({ done, total, status, document }) => console.log(`${done}/${total} ${status} ${document}`),
});
await runtime.knowledge("handbook").addText("hours", "The desk is open from nine to five.");

const run = await runtime.run(desk, "How long do refunds take?");
console.log(run.output, run.sources);
// #endregion
await runtime.close();

// #region embedder
export const librarian = agent({
  name: "librarian",
  model,
  knowledge: { name: "handbook", embedder: openaiEmbedder("text-embedding-3-small"), limit: 10 },
});
// #endregion

const findTickets = async (_query: string, _userId?: string) => [{ id: 7, summary: "The parcel came late." }];

// #region retriever
export const support = agent({
  name: "support",
  model,
  knowledge: [
    "handbook",
    async (query, { userId }) => {
      const tickets = await findTickets(query, userId);
      return tickets.map(({ id, summary }) => ({ source: `ticket ${id}`, text: summary }));
    },
  ],
});
// #endregion
