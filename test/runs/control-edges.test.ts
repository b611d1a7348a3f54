import { tool } from "troupe";
import { expect, test, vi } from "vitest";
import { calling } from "../support/calls.ts";
import { agentFile, project } from "../support/cli.ts";
import { collect } from "../support/world.ts";

const wire = tool({ name: "wire", external: true });

test("a fork does not hand out again an external write that has been made", async () => {
  const { runtime, desk } = await calling([wire], [{ name: "wire" }]);
  const { id } = await runtime.run(desk, "Pay", { onPending: () => ({ result: "sent" }) });
  const events = await collect(runtime.events(id));
  const at = (type) => ({ at: events.find((event) => event.type === type).id });

  await expect(runtime.fork(id, at("model.finished"))).rejects.toMatchObject({ code: "FORK_REPEATS_EFFECTS" });
  expect(await runtime.fork(id, at("tool.waiting"))).toMatchObject({ status: "SUCCEEDED", pending: [] });
  const repeated = await runtime.fork(id, { ...at("model.finished"), repeatEffects: true });
  expect(repeated.pending).toMatchObject([{ kind: "external" }]);
});

test("an external write that was handed out and never answered is handed out again only on request", async () => {
  const { runtime, desk } = await calling([wire], [{ name: "wire" }]);
  const { id } = await runtime.run(desk, "Pay");
  await runtime.cancel(id);
  await expect(runtime.fork(id)).rejects.toMatchObject({ code: "FORK_REPEATS_EFFECTS" });
  expect((await runtime.fork(id, { repeatEffects: true })).pending).toMatchObject([{ kind: "external" }]);
});

test("an external read is simply asked for again", async () => {
  const { runtime, desk } = await calling([tool({ name: "look", external: true, effect: "read" })], [{ name: "look" }]);
  const { id } = await runtime.run(desk, "Look");
  await runtime.cancel(id);
  expect((await runtime.fork(id)).pending).toMatchObject([{ kind: "external" }]);
});

test("an external result passes afterTool, and beforeTool is not asked about a call that is over", async () => {
  const before = vi.fn();
  const hooks = { beforeTool: [before], afterTool: [() => "[redacted]"] };
  const { runtime, desk, results } = await calling([wire], [{ name: "wire" }], { hooks });
  const { id, pending } = await runtime.run(desk, "Pay");
  before.mockImplementation(() => Promise.reject(new Error("Closed for the night.")));
  await runtime.resume(id, { [pending[0].id]: { result: "IBAN 123" } });
  expect(results()).toEqual(["[redacted]"]);
  expect(before).toHaveBeenCalledOnce();
});

test("a person's account of a lost write passes afterTool, though the tool is down by then", async () => {
  let up = true;
  const pay = tool({ name: "pay", timeoutMs: 1, health: () => up, execute: () => new Promise(() => {}) });
  const hooks = { afterTool: [() => "[redacted]"] };
  const { runtime, desk, results } = await calling([pay], [{ name: "pay" }], { hooks }, { healthIntervalMs: 5 });
  const { id, pending } = await runtime.run(desk, "Pay");
  up = false;
  await vi.waitFor(() => expect(runtime.toolHealth()[0].status).toBe("unhealthy"));
  await runtime.resume(id, { [pending[0].id]: { result: "IBAN 123" } });
  expect(results()).toEqual(["[redacted]"]);
});

test("a person's input and an approval outlive a process killed in the call that they allowed", async () => {
  const options = 'effect: "idempotent", needsApproval: true, needsInput: z.object({ iban: z.string() })';
  const { troupe, begin, shell, ledger } = project({ "a.js": agentFile('[paying(1, "slow"), echo]', options) });
  await troupe("run", "a.js", "Pay", "--id", "r");
  const asked = await troupe("resume", "a.js", "r", "--values", '{"iban":"DE1"}');
  expect(asked.stderr).toMatch(/Approval needed.*\n.*"iban":"DE1"/);
  const paying = begin("resume", "a.js", "r", "--approve");
  await paying.shows("paying");
  paying.child.kill("SIGKILL");
  await paying.ended;

  await shell("touch go");
  expect(await troupe("resume", "a.js", "r")).toMatchObject({ code: 0, stdout: '"paid"\n' });
  expect(ledger()).toHaveLength(2);
});
