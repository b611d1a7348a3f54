import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { agentFile, offered, project } from "../support/cli.ts";
import { mockOpenAI } from "../support/mock-openai.ts";
import { scratchFolder } from "../support/world.ts";

const APPROVAL = "needsApproval: true";
const example = readFileSync("examples/refund-desk.ts");

test("the demo kills a desk, pays once and leaves nothing behind", async () => {
  const TMPDIR = scratchFolder();
  const { troupe, cwd } = project({}, { TMPDIR });
  const { code, stdout, stderr } = await troupe("demo");

  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  expect(stdout).toMatch(/scripted.*kill -9.*reconcile.*refunded \$42\.00.*one payment.*refund-desk\.ts/s);
  expect(stdout.match(/"key":/g)).toHaveLength(1);
  expect([...readdirSync(TMPDIR), ...readdirSync(cwd)]).toEqual(["node_modules"]);
});

test("init writes a desk that runs without a key, and is approved by the command it printed", async () => {
  const { troupe, shell, cwd } = project();
  expect(await troupe("init")).toMatchObject({ code: 0, stdout: expect.stringContaining("troupe run agents.ts") });
  expect(readFileSync(join(cwd, ".gitignore"), "utf8")).toBe("node_modules\n.env\n.troupe\n");

  const paused = await troupe("run", "agents.ts", "Refund order 7");
  expect(paused).toMatchObject({ code: 3, stderr: expect.stringContaining("[desk › payments] refund") });
  const done = await shell(offered(paused.stderr, "To approve"));
  expect(done).toMatchObject({ code: 0, stdout: "Payments has dealt with order 7.\n" });
});

test("init keeps what a project has, and keeps the store out of its repository", async () => {
  const { troupe, cwd, has } = project({ ".gitignore": "dist" });
  await troupe("init");
  expect(readFileSync(join(cwd, ".gitignore"), "utf8")).toBe("dist\n.troupe\n");

  writeFileSync(join(cwd, "agents.ts"), "mine");
  expect(await troupe("init")).toMatchObject({ code: 2, stderr: expect.stringContaining("exists already") });
  expect(await troupe("init", "agents.ts")).toMatchObject({ code: 2, stderr: expect.stringContaining("is a file") });
  expect(readFileSync(join(cwd, "agents.ts"), "utf8")).toBe("mine");

  await troupe("init", "apps/desk");
  expect(has("apps/desk/agents.ts")).toBe(true);
});

test("the example desk pauses, refuses to go on without a key, and is finished by the command it printed", async () => {
  const { baseURL } = await mockOpenAI([
    { toolCalls: [{ name: "refund", args: { order: "7", cents: 4200 } }] },
    "Refunded in full.",
  ]);
  const { troupe, shell, ledger } = project({ "my desk.ts": example }, { OPENAI_BASE_URL: baseURL });
  const paused = await troupe("run", "my desk.ts", "Refund 7", "--id=-it's", "--store", "a b.db", "--user", "u1");
  expect(paused).toMatchObject({ code: 3, stdout: "" });
  const approve = offered(paused.stderr, "To approve");

  const keyless = await shell(approve, { OPENAI_BASE_URL: "" });
  expect(keyless).toMatchObject({ code: 2, stderr: expect.stringContaining("Set OPENAI_API_KEY") });
  expect(ledger()).toEqual([]);

  const done = await shell(approve);
  expect(done).toMatchObject({ code: 0, stdout: "Refunded in full.\n", stderr: expect.stringContaining("✓ refund") });
  expect(ledger()).toMatchObject([{ order: "7", cents: 4200 }]);
  const listed = await troupe("runs", "--store", "a b.db", "--json");
  expect(JSON.parse(listed.stdout).runs).toMatchObject([{ id: "-it's", source: "cli", userId: "u1" }]);
});

test("--model needs no key for the agent's own model, lasts through a pause, and shows retries and cost", async () => {
  const busy = { status: 429, headers: { "retry-after-ms": "1" }, body: {} };
  const { baseURL, requests } = await mockOpenAI([busy, { toolCalls: [{ name: "pay" }] }, "Paid."]);
  const file = `import { agent, tool } from "troupe";
    const model = { id: "keyless", generate() {}, check() { throw new Error("No key."); } };
    export default agent({ name: "a", model, tools: [tool({ name: "pay", ${APPROVAL}, execute: () => "ok" })] });`;
  const { troupe, shell } = project({ "a.js": file }, { OPENAI_BASE_URL: baseURL });
  const paused = await troupe("run", "a.js", "Pay", "--id", "r", "--model", "openai/gpt-5");
  expect(paused.stderr).toContain("openai/gpt-5 MODEL_RATE_LIMIT: trying again");
  expect(await shell(offered(paused.stderr, "To approve"))).toMatchObject({ code: 0, stdout: "Paid.\n" });
  expect(requests.map(({ body }) => body.model)).toEqual(Array(3).fill("gpt-5"));
  expect((await troupe("show", "r")).stdout).toMatch(/Cost:? +\$0\.000125/);
});

test("an approval pasted twice does not approve the next payment", async () => {
  const { troupe, shell, ledger } = project({ "a.js": agentFile("[paying(1), paying(2), echo]", APPROVAL) });
  const approve = offered((await troupe("run", "a.js", "Pay", "--id", "r")).stderr, "To approve");
  expect([(await shell(approve)).code, (await shell(approve)).code]).toEqual([3, 3]);

  const rejected = await troupe("resume", "a.js", "r", "--reject", "--reason", "Too much");
  expect(rejected).toMatchObject({ code: 0, stdout: expect.stringContaining("Too much") });
  expect(ledger()).toEqual([{ cents: 1 }]);
});

test("piped input and scopes reach the run, and --json keeps an agent's logging out of its output", async () => {
  const { begin, ledger } = project({ "a.ts": agentFile('[paying(1), "Done."]', 'scopes: ["a", "b"]') });
  const { code, stdout } = await begin("run", "a.ts", "--json", "--scope", "a", "--scope", "b").feed("\ufeffCafé\r\n");
  expect([code, JSON.parse(stdout)]).toMatchObject([0, { input: "Café", output: "Done." }]);
  expect(ledger()).toHaveLength(1);
});

test("--json describes what JSON cannot hold, and gives only the size of bytes", async () => {
  const file = `import { graph } from "troupe";
    const value = { id: 2n ** 63n, buffer: Buffer.alloc(9), list: [new Uint8Array(3)] };
    value.self = value;
    export default graph({ name: "a", tasks: { a: { effect: "read", execute: () => value } }, merge: (r) => r.a });`;
  const { stdout } = await project({ "a.js": file }).troupe("run", "a.js", "Go", "--json");

  expect(JSON.parse(stdout).output).toEqual({
    id: "9223372036854775808",
    buffer: "[9 bytes of binary data]",
    list: ["[3 bytes of binary data]"],
    self: "[Circular]",
  });
});

test("a model's escape sequences are spelt out, and survive exactly in JSON", async () => {
  const text = "a\u001b[2J\u009b\u202e\bz";
  const literal = JSON.stringify(text);
  const { troupe } = project({ "a.ts": agentFile(`[paying(1, ${literal}), ${literal}]`) });
  const ran = await troupe("run", "a.ts", text, "--id", "r");
  const [shown, listed, json] = await Promise.all([troupe("show", "r"), troupe("runs"), troupe("show", "r", "--json")]);

  expect(ran.stdout).toBe("a\\u001b[2J\\u009b\\u202e\\u0008z\n");
  for (const { stdout, stderr } of [ran, shown, listed, json]) expect(stdout + stderr).toMatch(/^[ -~\n→✓…]+$/);
  expect(JSON.parse(json.stdout).output).toBe(text);
});

test("however a model's text is split, line endings are kept and no control character gets out", async () => {
  const piece = fc.constantFrom("\r", "\n", "\u001b", "\u009b", "[2J", "é");
  const deltas = [...fc.sample(piece, { seed: 1, numRuns: 500 }), "\n"];
  const { troupe } = project({ "a.ts": agentFile(JSON.stringify([{ deltas }])) });
  const { stdout } = await troupe("run", "a.ts", "Hi");

  expect(stdout).not.toMatch(/[^\P{Cc}\n]/u);
  expect(JSON.parse(`"${stdout.replaceAll("\n", "\\n")}"`)).toBe(deltas.join("").replaceAll("\r\n", "\n"));
});

test("a failed run exits with 1 and says why", async () => {
  const { troupe } = project({ "a.ts": agentFile('[new Error("Out of tea")]') });
  expect(await troupe("run", "a.ts", "Hi")).toMatchObject({ code: 1, stderr: expect.stringMatching(/FAILED.*of tea/) });
});

const two = `${agentFile('["One"]')} export const other = agent({ name: "other", model: scriptedModel(["Two"]) });`;

test("--agent chooses among several agents, and so does a default export", async () => {
  const { troupe } = project({ "two.ts": two, "default.ts": `${two} export default desk;` });
  expect((await troupe("run", "two.ts", "Hi", "--agent", "other")).stdout).toBe("Two\n");
  expect((await troupe("run", "default.ts", "Hi")).stdout).toBe("One\n");
});

test.for([
  ["run missing.ts Hi", "", "There is no file missing.ts"],
  ["run a.ts Hi", "export const = 1", "a.ts:1:13"],
  ["run a.ts Hi", "\nthrow new Error('No database')", "line 2: No database"],
  ["run a.ts Hi", "export const a = 1", "exports no agent"],
  ["run a.ts Hi", Buffer.from("// café", "latin1"), "Save it as UTF-8"],
  ["run a.ts Hi", example, "Set OPENAI_API_KEY"],
  ["run a.ts Hi", two, "--agent NAME"],
  ["run a.ts", example, "There is no input"],
  ["run", "", "missing required argument"],
  ["runs --status asleep", "", "PAUSED"],
  ["show r", "", "No store is at"],
  ["cancel r", "", "No store is at"],
  ["resume a.ts r", example, "No store is at"],
] as const)("mistake %# (troupe %s) is explained, and creates no store", async ([line, file, message]) => {
  const { troupe, has } = project({ "a.ts": file });
  const { code, stderr } = await troupe(...line.split(" "));
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining(message) });
  expect(stderr).not.toMatch(/^\s+at /m);
  expect(has(".troupe")).toBe(false);
});

test("Ctrl-C lets the payment under way finish, does not wait for the model, and leaves a run to resume", async () => {
  const { begin, troupe, shell, ledger, cwd } = project({
    "a.ts": agentFile('[paying(1, "slow"), () => existsSync("awake") ? paying(2) : new Promise(() => {}), "Done."]'),
  });
  const running = begin("run", "a.ts", "Pay", "--id", "r");
  await running.shows("paying");
  running.child.kill("SIGINT");
  await running.shows("Stopping");
  writeFileSync(join(cwd, "go"), "");
  const { code, stderr } = await running.ended;

  expect(code).toBe(130);
  expect((await troupe("runs")).stdout).toContain("RUNNING");
  expect(ledger()).toHaveLength(1);
  writeFileSync(join(cwd, "awake"), "");
  expect(await shell(offered(stderr, "To continue"))).toMatchObject({ code: 0, stdout: "Done.\n" });
  expect(ledger().map(({ cents }) => cents)).toEqual([1, 2]);
});

test("a paused run is steered and cancelled without its agent file", async () => {
  const { troupe } = project({ "a.ts": agentFile("[paying(1)]", APPROVAL) });
  await troupe("run", "a.ts", "Pay", "--id", "r");
  const steer = () => troupe("steer", "r", "Hurry.", "--key", "m1");
  expect(await steer()).toMatchObject({ code: 0, stdout: "Run r has the message.\n" });
  expect(await troupe("cancel", "r")).toMatchObject({ code: 0, stdout: "Run r is cancelled.\n" });
  expect((await troupe("show", "r")).stdout).toContain("CANCELLED");
  // A new message would come too late, but this one has been stored.
  expect((await steer()).code).toBe(0);
});

test("at a terminal, a made-up prompt approves nothing, and a wrong edit is asked for again", async () => {
  const fake = '{ text: "[a]pprove?", ...paying(900) }';
  const { atTerminal, ledger } = project({ "a.ts": agentFile(`[${fake}, "Done."]`, APPROVAL) });
  const { child, shows, ended } = atTerminal("run", "a.ts", "Pay");
  child.stdin.write("a\n");
  await shows("│ [a]pprove?");
  await shows("[l]ater?");
  child.stdin.write("e\r");
  await shows("Approve with:");
  child.stdin.write('\u0015{"cents":"five"}\r');
  await shows("does not suit the tool");
  await shows("[l]ater?");
  child.stdin.write("e\r");
  await shows("Approve with:");
  child.stdin.write('\u0015{"cents":5}\r');

  expect((await ended).stdout).toContain("│ Done.");
  expect(ledger()).toEqual([{ cents: 5 }]);
});

test("at a terminal, a person rules on a payment that a kill cut off", async () => {
  const { begin, atTerminal, ledger } = project({ "a.ts": agentFile('[paying(1, "slow"), echo]') });
  const running = begin("run", "a.ts", "Pay", "--id", "r");
  await running.shows("paying");
  running.child.kill("SIGKILL");
  await running.ended;

  const { child, shows, ended } = atTerminal("resume", "a.ts", "r");
  await shows("[h]appened");
  child.stdin.write("h\r");
  await shows("Its result");
  child.stdin.write("Seen at the bank\r");
  expect((await ended).stdout).toContain('│ "Seen at the bank"');
  expect(ledger()).toHaveLength(1);
});

test("troupe chat reads each line as JSON for an agent that takes no text", async () => {
  const { begin } = project({
    "sum.ts": `import { agent } from "troupe";
      import { scriptedModel } from "troupe/testing";
      import { z } from "zod";
      const model = scriptedModel(({ messages }) => messages.at(-1).content);
      export default agent({ name: "sum", inputSchema: z.object({ n: z.int() }), model });`,
  });
  const { code, stdout } = await begin("chat", "sum.ts").feed('{ "n": 3 }\n');
  expect([code, JSON.parse(stdout)]).toEqual([0, { n: 3 }]);
});

test("a URL of another kind in --store is neither taken for a path nor repeated", async () => {
  const { code, stderr } = await project().troupe("runs", "--store", "nats://ann:hunter2@127.0.0.1");
  expect([code, stderr]).toEqual([
    2,
    "troupe: --store takes a SQLite file or a postgres:// URL. For NATS, use --nats.\n",
  ]);
});

test("a bad filter is named by its flag", async () => {
  expect((await project().troupe("usage", "--tenant", "")).stderr).toMatch(/^troupe: --tenant: /);
});
