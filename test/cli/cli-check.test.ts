import { readFileSync } from "node:fs";
import { join } from "node:path";
import { sqliteStore, workflow } from "troupe";
import { describe, expect, test } from "vitest";
import { agentFile, project } from "../support/cli.ts";
import { sharedNatsServer } from "../support/nats-server.ts";
import { billing, remote, startOn } from "../support/transport.ts";

const base = agentFile("[paying(5), echo]", "needsApproval: true").replace("export const desk", "const desk");
const v1 = 'desk.with({ version: "9" })';
const v2 = 'desk.with({ version: "10", tools: [] })';

test("check lists the runs that a file could not continue, and changes nothing", async () => {
  const { cwd, troupe, ledger } = project({
    "old.ts": `${base} export default ${v1};`,
    "new.ts": `${base} export default ${v2};`,
    "both.ts": `${base} export const a = ${v1}, b = ${v2};`,
    "schema.ts": `${base.replace("cents: z.int()", "euros: z.int()")} export default ${v1};`,
  });
  expect((await troupe("check", "old.ts")).code).toBe(2);
  await troupe("run", "old.ts", "Pay", "--id", "r1");
  const stored = () => readFileSync(join(cwd, ".troupe/runs.db"), "hex");
  const before = stored();

  const [both, next, schema] = await Promise.all([
    troupe("check", "both.ts"),
    troupe("check", "new.ts"),
    troupe("check", "schema.ts", "--json"),
  ]);
  expect(both).toMatchObject({ code: 0, stdout: "both.ts can continue 1 of 1 unfinished run.\n" });
  expect(next).toMatchObject({ code: 1, stdout: expect.stringMatching(/r1 +UNKNOWN_VERSION .*version "9"/) });
  expect(JSON.parse(schema.stdout).stranded).toMatchObject([
    { id: "r1", status: "PAUSED", reason: { message: expect.stringContaining('"cents"') } },
  ]);
  expect(stored()).toBe(before);

  expect((await troupe("resume", "both.ts", "r1", "--approve")).code).toBe(0);
  expect(ledger()).toEqual([{ cents: 5 }]);
  expect(JSON.parse((await troupe("run", "both.ts", "Pay", "--json")).stdout).version).toBe("10");
}, 60_000);

test("a default export of versions names the agent, and a store in the file is refused, not passed over", async () => {
  const file = `${base} export const other = desk.with({ name: "other" }); export default [${v2}, ${v1}];`;
  const { troupe } = project({ "a.ts": file, "store.ts": `${file} export const runtimeOptions = { store: {} };` });
  expect(JSON.parse((await troupe("run", "a.ts", "Pay", "--json")).stdout)).toMatchObject({ version: "10" });

  const [unknown, check, replay] = await Promise.all([
    troupe("run", "a.ts", "Pay", "--agent", "dusk"),
    troupe("check", "store.ts"),
    troupe("replay", "store.ts"),
  ]);
  expect(unknown.stderr).toContain('It has "desk", "other".');
  for (const refused of [check, replay])
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining("--store or --nats names") });
}, 60_000);

const PAUSING = `
import { agent, createRuntime, graph, policy, rules, tool, workflow } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";
const inputSchema = z.object({ to: z.string() });
const pay = tool({ name: "pay", inputSchema, needsApproval: true, execute: () => "paid" });
const calling = (name, args) => scriptedModel([{ toolCalls: [{ name, args }] }]);
const payer = (name, options) => agent({ name, model: calling("pay", { to: "Ann" }), tools: [pay], ...options });
const secrets = policy({ name: "secrets", rule: rules.secrets(), action: "block" });
const guarded = payer("guarded", { policies: { tools: [secrets] } });
const agents = [
  guarded,
  payer("chooser", { tools: () => [pay], policies: { tools: [secrets] } }),
  agent({ name: "boss", model: calling("guarded", { input: "Pay" }), agents: [guarded] }),
  graph({ name: "plan", tasks: { pay: { needsApproval: true, execute: () => "paid" } } }),
  workflow({ name: "asks", run: (_, context) => context.approve("ship", { id: 7 }) }),
  workflow({ name: "sleeps", run: (_, context) => context.sleep("nap", 86_400_000) }),
];
export default agents;
if (process.argv[2] === "pause") {
  const runtime = await createRuntime({ agents });
  for (const each of agents) console.log((await runtime.run(each, "Go")).status);
  await runtime.close();
}
`;

test("the code that paused a run can continue it, whatever it waits for", async () => {
  const { shell, troupe } = project({ "all.mjs": PAUSING });
  expect((await shell(`"${process.execPath}" all.mjs pause`)).stdout).toBe("PAUSED\n".repeat(6));

  expect(JSON.parse((await troupe("check", "all.mjs", "--json")).stdout)).toEqual({ checked: 7, stranded: [] });
}, 60_000);

const receiving = (body: string) => `
import { workflow } from "troupe";
export default workflow({ name: "order", async run(_, context) { await context.step("bill", () => 1); ${body} } });`;

test("check lists a run that waits for a signal which its workflow no longer receives", async () => {
  const paid = 'await context.receive("paid");';
  const bodies = {
    same: paid,
    renamed: 'await context.receive("settled");',
    removed: "",
    afterStep: `await context.step("new", () => 1); ${paid}`,
    afterSleep: `await context.sleep("new", 1); ${paid}`,
    raced: 'await Promise.race([context.receive("void"), context.receive("paid")]);',
  };
  const files = Object.entries(bodies).map(([name, body]) => [`${name}.mjs`, receiving(body)]);
  const { troupe } = project(Object.fromEntries(files));
  await troupe("run", "same.mjs", "7");

  const checks = await Promise.all(files.map(([file]) => troupe("check", file)));
  expect(checks.map(({ code }) => code)).toEqual([0, 1, 1, 0, 0, 0]);
  expect(checks[1].stdout).toMatch(/CODE_CHANGED .*waits for the signal "paid"/);
}, 60_000);

describe("across NATS", () => {
  const newNamespace = sharedNatsServer();

  test("a run that waits for a remote agent needs the file to name it still", async () => {
    const { cwd, troupe } = project({
      "with.mjs": `import { remoteAgent, workflow } from "troupe";
        export default [workflow({ name: "order", run() {} }), remoteAgent({ name: "billing" })];`,
      "without.mjs": `import { workflow } from "troupe"; export default workflow({ name: "order", run() {} });`,
    });
    const place = newNamespace();
    await startOn(place, [billing({ needsApproval: true }).agent]);
    const callee = remote("billing");
    const order = workflow({ name: "order", run: (_, context) => context.run(callee, "Pay") });
    const caller = await startOn(place, [order, callee], {}, { store: sqliteStore(join(cwd, ".troupe/runs.db")) });
    expect((await caller.run(order, "Go")).status).toBe("PAUSED");

    expect((await troupe("check", "with.mjs")).code).toBe(0);
    expect((await troupe("check", "without.mjs")).stdout).toMatch(
      /UNKNOWN_AGENT +It waits for the remote agent "billing"/,
    );
  }, 60_000);
});
