import { expect, test } from "vitest";
import { agentFile, project } from "../support/cli.ts";

const file = `${agentFile('["Hello."]')}
export const runtimeOptions = {
  schedules: [{ name: "often", cron: "* * * * * *", agent: desk, input: "Go" }],
  notify: ({ type, run }) => console.error("told", type, run.source),
};`;

test("a worker fires the file's schedules and sends its notices", async () => {
  const worker = project({ "agent.ts": file }).begin("worker", "agent.ts");
  await worker.shows("told ended schedule");
  worker.child.kill("SIGTERM");
  expect((await worker.ended).code).toBe(0);
});

test("troupe run waits for --start-at, and fires no schedule meanwhile", async () => {
  const { troupe } = project({ "agent.ts": file });
  const startAt = new Date(Date.now() + 2500).toISOString();
  const { stdout, stderr } = await troupe("run", "agent.ts", "Hi", "--json", "--start-at", startAt);
  expect(Date.parse(JSON.parse(stdout).updatedAt)).toBeGreaterThanOrEqual(Date.parse(startAt));
  expect(stderr.match(/told.*/g)).toEqual(["told ended cli"]);
  expect((await troupe("run", "agent.ts", "Hi", "--start-at", "soon")).stderr).toContain("ISO form");
});
