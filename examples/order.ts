// #region order
import { agent, createRuntime, TroupeError, workflow } from "troupe";
import { serve } from "troupe/server";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const DAY = 86_400_000;
const chaser = agent({ name: "chaser", model: scriptedModel(() => "Your order is still unpaid.") });

function ship(id: string): string {
  // TOOL_FAILED says that nothing has happened.
  if (id === "7") throw new TroupeError("TOOL_FAILED", "Out of stock.");
  return "shipped";
}

const order = workflow({
  name: "order",
  inputSchema: z.object({ id: z.string() }),
  async run({ id }, context) {
    await context.step("invoice", () => console.log(`Invoice for order ${id}`));
    const paid = await context.receive("paid", { timeoutMs: 3 * DAY, schema: z.object({ cents: z.int() }) });
    if (!paid) return (await context.run(chaser, `Order ${id} is unpaid.`, { key: "chase" })).output;
    try {
      return await context.step("ship", () => ship(id));
    } catch {
      await context.step("refund", () => console.log(`Refund of ${paid.data.cents} cents`));
      return "refunded";
    }
  },
});

const runtime = await createRuntime({ agents: [order, chaser] });
const server = await serve(runtime);
const { id, pending } = await runtime.run(order, { id: "7" });
console.log(pending); // [{ kind: "signal", tool: "paid", wakeAt: "…" }]: the process could stop here

// The payment's webhook, now or days later.
await fetch(`${server.url}/v1/runs/${id}/signal`, {
  method: "POST",
  headers: { authorization: `Bearer ${server.token}` },
  body: JSON.stringify({ name: "paid", data: { cents: 4200 }, key: "event-1" }),
});
console.log((await runtime.wait(id, { until: "ended" })).output); // refunded
// #endregion

await server.close();
await runtime.close();
