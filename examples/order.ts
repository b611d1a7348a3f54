import { createRuntime, TroupeError, workflow } from "troupe";
import { z } from "zod";

const DAY = 86_400_000;

function ship(id: string): string {
  if (id === "7") throw new TroupeError("TOOL_FAILED", "Out of stock."); // says that nothing happened
  return "shipped";
}

const order = workflow({
  name: "order",
  inputSchema: z.object({ id: z.string() }),
  async run({ id }, context) {
    await context.step("invoice", () => console.log(`Invoice for order ${id}`));
    const paid = await context.receive("paid", { timeoutMs: 3 * DAY, schema: z.object({ cents: z.int() }) });
    if (!paid) return "unpaid";
    try {
      return await context.step("ship", () => ship(id));
    } catch {
      await context.step("refund", () => console.log(`Refund of ${paid.data.cents} cents`));
      return "refunded";
    }
  },
});

const runtime = await createRuntime({ agents: [order] });
const { id } = await runtime.run(order, { id: "7" }); // PAUSED: the process could stop here

// In your webhook's handler, now or days later.
await runtime.signal(id, "paid", { cents: 4200 }, { key: "event-1" });
console.log((await runtime.wait(id, { until: "ended" })).output); // refunded
