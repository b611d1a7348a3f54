import { createRuntime, graph } from "troupe";
import { z } from "zod";

// #region graph
const payouts = graph({
  name: "payouts",
  inputSchema: z.array(z.object({ order: z.string(), dollars: z.number() })),
  concurrency: 5,
  tasks: {
    pay: {
      each: ({ input }) => input,
      needsApproval: ({ item }) => item.dollars > 100,
      execute: ({ item }) => `Paid order ${item.order}.`,
    },
  },
});
// #endregion

const runtime = await createRuntime({ agents: [payouts] });
const orders = [
  { order: "7", dollars: 20 },
  { order: "8", dollars: 250 },
];
const run = await runtime.run(payouts, orders, { onPending: () => ({ approve: true }) });
console.log(run.output); // { pay: ["Paid order 7.", "Paid order 8."] }
