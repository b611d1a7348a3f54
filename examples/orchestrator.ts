import { agent, createRuntime } from "troupe";
import { scriptedModel } from "troupe/testing";

const auditor = agent({ name: "auditor", model: scriptedModel(["All is in order."]) });
const runtime = await createRuntime({ agents: [auditor], workers: 8 });

// #region script
const regions = ["north", "south", "east", "west"];
const handles = await Promise.all(
  regions.map((region) => runtime.spawn(auditor, `Audit the ${region}.`, { id: `audit-${region}` })),
);
for (const handle of handles) console.log((await handle.result()).output);
// #endregion
await runtime.close();
