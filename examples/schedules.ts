import { agent, createRuntime, memoryStore, type Notice } from "troupe";
import { scriptedModel } from "troupe/testing";

const reporter = agent({ name: "reporter", model: scriptedModel(["All refunds are paid."]) });

const runtime = await createRuntime({
  agents: [reporter],
  store: memoryStore(),
  schedules: [
    {
      name: "report",
      cron: "* * * * * *", // every second; "30 2 * * *" is each night at 02:30
      timezone: "Europe/Berlin",
      agent: reporter,
      input: (tick) => `Report on the refunds up to ${tick.toISOString()}.`,
    },
  ],
  notify({ type, run }: Notice) {
    console.log(run.id, type, run.output); // report@2030-01-31T01:30:00.000Z ended All refunds are paid.
  },
});

const reminder = await runtime.spawn(reporter, "Report once more.", { startAt: new Date(Date.now() + 1500) });
await reminder.result();
await runtime.close();
