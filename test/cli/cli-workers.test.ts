import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { agentFile, offered, project } from "../support/cli.ts";
import { sharedNatsServer } from "../support/nats-server.ts";

const PASSWORD = "s3cret/p@ss";
const LOGIN = { NATS_USER: "worker", NATS_PASSWORD: PASSWORD };
// The permissions that docs/nats.md gives a worker.
const newNamespace = sharedNatsServer(`authorization { users = [{ user: worker, password: "${PASSWORD}", permissions {
  publish: ["troupe.>", "$JS.ACK.>", "$JS.API.CONSUMER.>",
    "$JS.API.STREAM.INFO.*", "$JS.API.STREAM.CREATE.*", "$JS.API.STREAM.PURGE.*", "$JS.API.STREAM.MSG.>"]
  subscribe: ["troupe.>", "_INBOX.>", "$SRV.>"]
  allow_responses: true
} }] }`);

function natsFlags() {
  const { servers, namespace } = newNamespace();
  return ["--nats", servers, "--namespace", namespace];
}

test.each([
  ["NATS", natsFlags],
  ["SQLite", () => ["--store", "shared.db"]],
])("on %s, a worker takes a client's run, and finishes its payment after SIGTERM", async (_, flagsOf) => {
  const flags = flagsOf();
  const desk = project({ "desk.ts": agentFile(`[paying(5, "slow"), { text: "Paid." }]`) }, LOGIN);
  const worker = desk.begin("worker", "desk.ts", ...flags);
  await worker.shows("Ready for runs of desk.");
  const client = desk.troupe("run", "desk.ts", "Pay", "--workers", "0", "--json", ...flags);
  await worker.shows("paying");
  worker.child.kill("SIGTERM");
  await worker.shows("Stopping");
  writeFileSync(join(desk.cwd, "go"), "");

  expect((await worker.ended).code).toBe(0);
  expect(JSON.parse((await client).stdout)).toMatchObject({ status: "SUCCEEDED", output: "Paid." });
  expect(desk.ledger()).toHaveLength(1);
});

test("a stopping worker hands a slow run to the next", async () => {
  const flags = natsFlags();
  const script = `[async () => { console.log("thinking"); if (!existsSync("go")) await sleep(60_000); return { text: "Done." }; }]`;
  const desk = project({ "desk.ts": agentFile(script), "troupe.config.json": '{ "drainMs": 10 }' }, LOGIN);
  const first = desk.begin("worker", "desk.ts", ...flags);
  const client = desk.troupe("run", "desk.ts", "Think", "--workers", "0", ...flags);
  await first.shows("thinking");
  first.child.kill("SIGTERM");
  expect((await first.ended).code).toBe(0);
  writeFileSync(join(desk.cwd, "go"), "");
  desk.begin("worker", "desk.ts", ...flags);

  expect(await client).toMatchObject({ code: 0, stdout: "Done.\n" });
});

test("a worker serves remote callers, with only the scopes that it grants", async () => {
  const flags = natsFlags();
  const script = `[paying(5), { text: "Over." }]`;
  const remote = `import { remoteAgent } from "troupe"; export default remoteAgent({ name: "desk" });`;
  const desk = project({ "desk.ts": agentFile(script, `scopes: ["pay"],`), "remote.ts": remote }, LOGIN);
  const call = () => desk.troupe("run", "remote.ts", "Pay", "--scope", "pay", ...flags);
  const stingy = desk.begin("worker", "desk.ts", ...flags);
  await stingy.shows("Ready");
  expect(await call()).toMatchObject({ code: 0, stdout: "Over.\n" });
  expect(desk.ledger()).toEqual([]);
  stingy.child.kill("SIGTERM");
  await stingy.ended;

  await desk.begin("worker", "desk.ts", "--scope", "pay", ...flags).shows("Ready");
  expect(await call()).toMatchObject({ code: 0, stdout: "Over.\n" });
  expect(desk.ledger()).toHaveLength(1);
});

test("a printed command leads to the same namespace, without the URL's password", async () => {
  const flags = natsFlags();
  const withLogin = flags.with(1, flags[1].replace("//", `//worker:${encodeURIComponent(PASSWORD)}@`));
  const desk = project({ "desk.ts": agentFile(`[paying(5), { text: "Paid." }]`, "needsApproval: true,") });
  const paused = await desk.troupe("run", "desk.ts", "Pay", "--id", "r1", ...withLogin);
  expect(paused.code).toBe(3);
  expect(paused.stdout + paused.stderr).not.toContain("s3cret");
  expect((await desk.troupe("runs", "--status", "paused", ...withLogin)).stdout).toContain("r1");

  expect(await desk.shell(offered(paused.stderr, "To approve"), LOGIN)).toMatchObject({ code: 0, stdout: "Paid.\n" });
  expect((await desk.troupe("show", "r1", ...withLogin)).stdout).toContain("SUCCEEDED");
  expect(desk.has(".troupe")).toBe(false);
});

test.each([
  ["Authorization", (url) => ["--nats", url.replace("//", "//worker:s3cret-wrong@")]],
  ["Percent-encode", (url) => ["--nats", url.replace("//", `//worker:${PASSWORD}@`)]],
  ["tls", (url) => ["--nats", url.replace("nats:", "tls:")]],
  ["no JWT and seed", (url) => ["--nats", url, "--creds", "bad.creds"]],
  ["Give one of them", (url) => ["--nats", url, "--store", "runs.db"]],
  ["go with --nats", () => ["--namespace", "shop"]],
])("a mistake in the NATS options says %s, and shows no secret", async (said, flagsOf) => {
  const { code, stderr } = await project({ "bad.creds": PASSWORD }).troupe("runs", ...flagsOf(newNamespace().servers));
  expect(code).not.toBe(0);
  expect(stderr).toContain(said);
  expect(stderr).not.toContain("s3cret");
});
