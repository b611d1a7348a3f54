import { agent, createRuntime, graph } from "troupe";
import { scriptedModel } from "troupe/testing";

const researcher = agent({ name: "researcher", model: scriptedModel(["Tea is in fashion."]) });
const writer = agent({ name: "writer", model: scriptedModel(["We sold 1,200 boxes, and tea is in fashion."]) });
const db = { sales: async (product: string) => ({ product, boxes: 1200 }) };
const brief = (sales: unknown, news: string) => `Write a report on ${JSON.stringify(sales)}. News: ${news}`;

// #region report
const report = graph({
  name: "report",
  tasks: {
    sales: { effect: "read", execute: ({ input }) => db.sales(input) },
    news: { agent: researcher, input: ({ input }) => `News about ${input}` },
    draft: { after: ["sales", "news"], agent: writer, input: ({ results }) => brief(results.sales, results.news) },
  },
  merge: (results) => results.draft, // default: the results by task name
});

const runtime = await createRuntime({ agents: [report] });
const run = await runtime.run(report, "tea");
console.log(run.status === "SUCCEEDED" ? run.output : run.error);
// #endregion

// #region inspect
const { input, results, output } = await runtime.inspectTask(run.id, "draft");
console.log({ input, results, output });

const again = await runtime.rerunTask(run.id, "sales");
console.log(again.output);
// #endregion
await runtime.close();
