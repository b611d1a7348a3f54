import { setTimeout as sleep } from "node:timers/promises";
import { agent, createRuntime, TroupeError } from "troupe";
import { scriptedModel } from "troupe/testing";

const model = scriptedModel(({ messages }) => sleep(100, `Done: ${messages.at(-1)?.content}`));
const auditor = agent({ name: "auditor", model });

// #region script
const runtime = await createRuntime({ agents: [auditor], workers: 8 });

// The ids come from the work, so that a second start of this script joins the runs of the first.
const regions = ["north", "south", "east", "west"];
const handles = await Promise.all(
  regions.map((region) => runtime.spawn(auditor, `Audit the ${region}.`, { id: `audit-q3-${region}` })),
);

await handles[0]?.steer("Leave out the test accounts.").catch((error) => {
  if (!(error instanceof TroupeError && error.code === "RUN_ENDED")) throw error;
});

for (const run of await Promise.all(handles.map((handle) => handle.result()))) console.log(run.id, run.output);
await runtime.close();
// #endregion
