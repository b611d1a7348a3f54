// #region base
import { agent, createRuntime } from "troupe";
import { scriptedModel } from "troupe/testing";

const model = scriptedModel(["Five working days."]);
const desk = agent({ name: "desk", model, knowledge: "handbook" });

const runtime = await createRuntime({ agents: [desk] });
await runtime.knowledge("handbook").addText("refunds", "A refund takes five working days.");
const run = await runtime.run(desk, "How long do refunds take?");
console.log(run.output, run.sources);

// #endregion

const findTickets = async (_query: string, _userId?: string) => [{ source: "ticket 7", text: "It came late." }];

// #region more
import { openaiEmbedder } from "troupe";

export const librarian = desk.with({
  knowledge: [
    { name: "handbook", embedder: openaiEmbedder("text-embedding-3-small"), limit: 10 },
    (query, { userId }) => findTickets(query, userId), // your own retriever
  ],
});
// #endregion
