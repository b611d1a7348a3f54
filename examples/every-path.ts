import assert from "node:assert/strict";
import { getSimplePaths } from "@xstate/graph";
import { createRuntime, memoryStore, type Run, workflow } from "troupe";
import { createMachine } from "xstate";

const order = workflow({
  name: "order",
  async run(_, context) {
    await context.receive("paid");
    return (await context.approve("ship")).approve ? "shipped" : "held";
  },
});

// Each state is named after what the run should wait for, or end with.
const expected = createMachine({
  initial: "signal",
  states: {
    signal: { on: { pay: "approval", cancel: "CANCELLED" } },
    approval: { on: { approve: "shipped", reject: "held", cancel: "CANCELLED" } },
    shipped: {},
    held: {},
    CANCELLED: {},
  },
});

const runtime = await createRuntime({ agents: [order], store: memoryStore() });
for (const { steps } of getSimplePaths(expected)) {
  let run: Run = await runtime.run(order, "7");
  for (const { event, state } of steps) {
    if (event.type === "pay") await runtime.signal(run.id, "paid");
    if (event.type === "cancel") await runtime.cancel(run.id);
    if (event.type === "approve") await runtime.resume(run.id, { [run.pending[0].id]: { approve: true } });
    if (event.type === "reject") await runtime.resume(run.id, { [run.pending[0].id]: { approve: false } });
    run = await runtime.wait(run.id);
    assert.equal(run.pending[0]?.kind ?? run.output ?? run.status, state.value);
  }
  console.log(steps.map(({ state }) => state.value).join(" > "));
}
