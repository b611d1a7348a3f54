import { agent, createRuntime, graph } from "troupe";
import { scriptedModel } from "troupe/testing";

const researcher = agent({ name: "researcher", model: scriptedModel(["Tea is in fashion."]) });
const writer = agent({ name: "writer", model: scriptedModel(["Tea sells well."]) });

const report = graph({
  name: "report",
  tasks: {
    sales: { effect: "read", execute: () => 1200 },
    news: { agent: researcher, input: ({ input }) => `News about ${input}` },
    draft: {
      after: ["sales", "news"],
      agent: writer,
      input: ({ results }) => `Report on ${results.sales} sales. News: ${results.news}`,
    },
  },
  merge: (results) => results.draft,
});

const runtime = await createRuntime({ agents: [report] });
console.log((await runtime.run(report, "tea")).output); // Tea sells well.
