// A process of the demo's refund desk. The first takes the request. The second only opens the store and waits.

import type { ResolvedAgent } from "../../../agents/agent.ts";
import { createRuntime } from "../../../runtime/runtime.ts";
import type { Tool } from "../../../tools/tool.ts";
import { Toolbox } from "../../../tools/toolbox.ts";
import { scriptedModel } from "../../testing/scripted-model.ts";
import { loadAgent } from "../project/agent-file.ts";
import { describeProgress } from "../terminal/describe.ts";
import { DESK_FILE, type DeskReport, REQUEST } from "./demo.ts";

const RUN_ID = "refund-order-7";
const isFirst = process.argv[2] === "first";

const report = (message: DeskReport): void => void process.send?.(message);
process.on("disconnect", () => process.exit());

const model = scriptedModel([
  { toolCalls: [{ name: "look_up_order", args: { order: "7" } }] },
  { toolCalls: [{ name: "refund", args: { order: "7", cents: 4200 } }] },
  "Sorry about the teapot. I have refunded $42.00 for order 7.",
]);

/** Holds the first process between paying and returning, so that the kill always lands at the worst moment. */
function withPauseAfterPaying(refund: Tool): Tool {
  return {
    ...refund,
    async execute(args, context) {
      const result = await refund.execute?.(args, context);
      if (!isFirst) return result;
      report({ paid: true });
      return new Promise(() => {});
    },
    reconcile(args, context) {
      report({ line: "? refund began and has no result, so its reconcile() checks the ledger" });
      return refund.reconcile?.(args, context);
    },
  };
}

const real = (await loadAgent(DESK_FILE)) as ResolvedAgent;
const tools = [...real.toolbox.all.values()].map((tool) =>
  tool.name === "refund" ? withPauseAfterPaying(tool) : tool,
);
const toolbox = new Toolbox(tools, real.name);
const desk: ResolvedAgent = { ...real, model, toolbox };
const runtime = await createRuntime({ agents: [desk], logLevel: "error" });
runtime.on((event) => {
  const line = describeProgress(event);
  if (line) report({ line });
});

if (isFirst) {
  const { pending } = await runtime.run(real.name, REQUEST, { id: RUN_ID, source: "cli" });
  report({ line: "‖ refund needs approval, so the run pauses. The demo approves it." });
  await runtime.resume(RUN_ID, Object.fromEntries(pending.map(({ id }) => [id, { approve: true }])));
} else {
  const run = await runtime.wait(RUN_ID);
  await runtime.close();
  const line = run.status === "SUCCEEDED" ? `Desk: “${run.output}”` : `The run is ${run.status}.`;
  process.send?.({ line } satisfies DeskReport, () => process.exit(run.status === "SUCCEEDED" ? 0 : 1));
}
