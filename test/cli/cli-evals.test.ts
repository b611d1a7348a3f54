import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { project } from "../support/cli.ts";

const desk = (cents) => `
import { appendFileSync } from "node:fs";
import { agent, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";
const execute = () => { appendFileSync("ledger", "x"); return "receipt 1"; };
const pay = tool({ name: "pay", inputSchema: z.object({ cents: z.number() }), execute });
const script = [{ toolCalls: [{ name: "pay", args: { cents: ${cents} } }] }, ({ messages }) => messages.at(-1).content];
export const desk = agent({ name: "desk", tools: [pay], model: scriptedModel(script) });
`;

const suite = (file) => `
import { scorers } from "troupe/testing";
import { desk } from "./${file}";
export default { agents: { desk }, scorers: { exact: scorers.equal() } };
`;

test("a stored run is replayed, exported and scored, and is paid only once", async () => {
  const files = { "old.mjs": desk(5), "new.mjs": desk(6), "a.mjs": suite("old.mjs"), "b.mjs": suite("new.mjs") };
  const { troupe, cwd } = project({ ...files, "bad.jsonl": '{"input":"a"}\n\n{"inptu":"a"}\n' });
  await troupe("run", "old.mjs", "Pay", "--id", "r1");
  writeFileSync(join(cwd, "cases.jsonl"), `\uFEFF${(await troupe("export", "r1")).stdout}\r\n`);

  const [same, changed, passed, failed, bad] = await Promise.all([
    troupe("replay", "old.mjs"),
    troupe("replay", "new.mjs"),
    troupe("eval", "a.mjs", "--cases", "cases.jsonl", "--min", "1", "--json"),
    troupe("eval", "b.mjs", "--cases", "cases.jsonl", "--min", "1"),
    troupe("eval", "a.mjs", "--cases", "bad.jsonl"),
  ]);
  expect(same).toMatchObject({ code: 0, stdout: expect.stringContaining("1 of 1 the same") });
  expect(changed).toMatchObject({ code: 1, stdout: expect.stringContaining('pay {"cents":5} -> pay {"cents":6}') });
  expect([passed.code, JSON.parse(passed.stdout).scores]).toEqual([0, { desk: { exact: 1 } }]);
  expect(failed).toMatchObject({ code: 1, stderr: expect.stringContaining('"pay" has no stand-in') });
  expect(bad).toMatchObject({ code: 2, stderr: expect.stringContaining("bad.jsonl, line 3") });
  expect(readFileSync(join(cwd, "ledger"), "utf8")).toBe("x");
});
