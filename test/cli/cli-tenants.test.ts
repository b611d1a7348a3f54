import { expect, test } from "vitest";
import { project } from "../support/cli.ts";

const DESK = `
import { agent } from "troupe";
import { scriptedModel } from "troupe/testing";
const model = scriptedModel(({ messages }) => (JSON.stringify(messages).includes("30 days") ? "30 days" : "Unknown"));
export default agent({ name: "desk", model, knowledge: { name: "terms", perTenant: true } });
`;

test("--tenant fills a tenant's knowledge, runs for it, and forgets it", async () => {
  const { troupe } = project({ "desk.mjs": DESK, "terms.md": "Refunds take 30 days." });
  const json = async (...args) => JSON.parse((await troupe(...args, "--json")).stdout);
  const ask = (tenant) => json("run", "desk.mjs", "Refunds?", "--tenant", tenant);
  await troupe("ingest", "desk.mjs", "terms.md", "--tenant", "acme");

  const acme = await ask("acme");

  expect(acme).toMatchObject({ tenantId: "acme", output: "30 days" });
  expect(await ask("globex")).toMatchObject({ tenantId: "globex", output: "Unknown" });
  expect(await json("prune", "--tenant", "acme")).toEqual({ deleted: [acme.id], kept: [] });
}, 60_000);

test("an agent file's runtimeOptions may have limits", async () => {
  const limits = "({ tenantId }) => [{ key: tenantId, running: tenantId === 'acme' ? 1 : 0 }]";
  const { troupe } = project({ "desk.mjs": `${DESK} export const runtimeOptions = { limits: ${limits} };` });

  expect((await troupe("run", "desk.mjs", "Hi", "--tenant", "acme")).code).toBe(0);
  expect((await troupe("run", "desk.mjs", "Hi", "--tenant", "globex")).stderr).toContain("What `limits` gave");
}, 60_000);
