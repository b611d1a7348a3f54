import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { agentFile, project } from "../support/cli.ts";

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
