import { setTimeout as sleep } from "node:timers/promises";
import { agent, createRuntime } from "troupe";
import { scriptedModel } from "troupe/testing";

const reporter = agent({ name: "reporter", model: scriptedModel(["All refunds are paid."]) });

const runtime = await createRuntime({
  agents: [reporter],
  // Every second. "30 2 * * *" is each night at 02:30.
  schedules: [{ name: "report", cron: "* * * * * *", agent: reporter, input: "Report on the refunds." }],
  notify: ({ type, run }) => console.log(run.id, type), // report@2030-01-31T02:30:00.000Z ended
});
await sleep(1500);
await runtime.close();
