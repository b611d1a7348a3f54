import { agent, createRuntime } from "troupe";
import { scriptedModel } from "troupe/testing";

const desk = agent({ name: "desk", model: scriptedModel(() => "Noted.") });
const runtime = await createRuntime({ agents: [desk] });
const run = await runtime.run(desk, "My order is late.", { userId: "user-1", sessionId: "support" });
await runtime.run(desk, "I have moved.", { userId: "user-1" });

// #region forget
await runtime.forget.run(run.id);
await runtime.forget.session({ userId: "user-1", sessionId: "support" });

const { deleted, kept } = await runtime.forget.user("user-1");
console.log(`Runs deleted: ${deleted.length}`);
for (const { id, reason } of kept) console.log(`Kept ${id}: ${reason}`);

await runtime.prune({ olderThanMs: 30 * 86_400_000, dryRun: true });
// #endregion

await runtime.close();
