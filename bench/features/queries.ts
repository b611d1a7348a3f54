// Queries among ten thousand runs and among many, on SQLite and Postgres. Build first. `queries.ts [MANY] [STORE...]`
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { agent, createRuntime, type Runtime, type Store, sqliteStore } from "../../dist/src/index.js";
import { postgresStore } from "../../dist/src/interfaces/postgres/index.js";
import { postgresServer, sql } from "../../test/support/postgres-process.ts";
import { inTurn, median, timeMs, times } from "./measure.ts";
import { done } from "./tool-loop.ts";

const [many = "1000000", ...chosen] = process.argv.slice(2);
const SIZES = [10_000, Number(many)];
const SAMPLES = 25;
const AT_ONCE = 200;
const limit = 20;

const reply = { ...done, usage: { inputTokens: 10, outputTokens: 2 } };
const desk = agent({ name: "desk", model: { id: "instant", generate: async () => reply } });

function runNumber(runtime: Runtime, n: number): Promise<unknown> {
  const whose = { tenantId: `t${n % 50}`, userId: `u${n % 400}@example.com` };
  const input = `Please refund order ${n}, the ${n % 100 === 0 ? "teapot" : "kettle"} is broken.`;
  return runtime.run(desk, input, n % 20 === 0 ? { ...whose, sessionId: `s${n}` } : whose);
}

async function measure(name: string, store: Store, settle?: () => Promise<unknown>): Promise<void> {
  const runtime = await createRuntime({ agents: [desk], store, logLevel: "silent" });
  let early = new Date();
  const user = { tenantId: "t0", userId: "u0@example.com" };
  const queries = {
    "A tenant's": () => runtime.list({ tenantId: "t7", roots: true, limit }),
    "A session's": () => runtime.list({ ...user, sessionId: "s400", limit }),
    "Before a time": () => runtime.list({ until: early, limit }),
    "Waiting: none": () => runtime.list({ waiting: true, limit }),
    "A word that one has": () => runtime.list({ text: "4711", limit }),
    "A word that one in 100 has": () => runtime.list({ text: "teapot", limit }),
    "A word that all have": () => runtime.list({ text: "refund", limit }),
    "One rare word, one common": () => runtime.list({ text: "order 4711", limit }),
    "A common word, in a tenant": () => runtime.list({ text: "refund", tenantId: "t7", limit }),
    "A user's sessions": () => runtime.sessions.list({ ...user, limit }),
    "Usage of the first 10,000": () => runtime.usage({ by: ["tenantId", "day"], until: early }),
  };
  const rows = Object.entries(queries).map(([label, query]) => ({ label, query, ms: [] as string[] }));
  let stored = 0;
  for (const size of SIZES) {
    const fill = async (): Promise<void> => {
      while (stored < size) await runNumber(runtime, stored++);
    };
    await Promise.all(times(AT_ONCE, fill));
    if (size === SIZES[0]) early = new Date();
    await settle?.();
    for (const { query, ms } of rows) ms.push(median(await inTurn(SAMPLES, () => timeMs(query))).toFixed(1));
  }
  console.log(`| ${name}, ms | ${SIZES.join(" | ")} |`);
  for (const { label, ms } of rows) console.log(`| ${label} | ${ms.join(" | ")} |`);
  await runtime.close();
}

if (chosen.length === 0 || chosen.includes("sqlite")) {
  const folder = mkdtempSync(join(tmpdir(), "troupe-bench-"));
  await measure("SQLite", sqliteStore(join(folder, "runs.db"))).finally(() => rmSync(folder, { recursive: true }));
}
if (chosen.length === 0 || chosen.includes("postgres")) {
  const { url, remove } = await postgresServer();
  // As autovacuum would have by then.
  await measure("Postgres", postgresStore({ url }), () => sql(url, "VACUUM ANALYZE")).finally(remove);
}
