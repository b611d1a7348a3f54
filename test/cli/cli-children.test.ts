import { expect, test } from "vitest";
import { project } from "../support/cli.ts";

const FILE = `
import { agent, graph, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
const calling = (name, answer) => scriptedModel([{ toolCalls: [{ name, args: { input: "Go." } }] }, answer]);
const pay = tool({ name: "pay", needsApproval: true, execute: () => "paid" });
const clerk = agent({ name: "clerk", tools: [pay], model: calling("pay", "The clerk's words.") });
const flow = graph({ name: "flow", tasks: { settle: { agent: clerk } } });
export default agent({ name: "boss", agents: [flow], model: calling("flow", "All done.") });
`;

test("standard output holds only the root's text, and progress and show tell of the tree", async () => {
  const { troupe } = project({ "boss.mjs": FILE });
  const paused = await troupe("run", "boss.mjs", "Go.", "--id", "r");
  expect(paused.stderr).toContain("[boss › flow] → task settle");
  expect(paused.stderr).toMatch(/Approval needed .*\[boss › flow › clerk\] pay/);

  const done = await troupe(
    "resume",
    "boss.mjs",
    "r",
    "--approve",
    paused.stderr.match(/Approval needed \((.*?)\)/)[1],
  );
  expect(done.stdout).toBe("All done.\n");
  expect(done.stderr).toContain("[boss › flow › clerk] ✓ pay paid");
  expect(done.stderr).not.toContain("Also continuing");

  const [, flow] = (await troupe("show", "r")).stdout.match(/Children flow SUCCEEDED (\S+)\n {11}clerk SUCCEEDED/);
  expect((await troupe("show", flow)).stdout).toMatch(/Parent {3}r\n.*Tasks {4}settle succeeded/s);
});
