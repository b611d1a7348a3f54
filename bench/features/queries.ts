// Queries among ten thousand runs and among many, on SQLite and Postgres. Build first. `queries.ts [MANY] [STORE...]`
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { agent, createRuntime, type Store, type StoreConnection, sqliteStore } from "../../dist/src/index.js";
import { postgresStore } from "../../dist/src/interfaces/postgres/index.js";
import { postgresServer, sql } from "../../test/support/postgres-process.ts";
import { inTurn, median, timeMs, times } from "./measure.ts";
import { done } from "./tool-loop.ts";

const [many = "1000000", ...chosen] = process.argv.slice(2);
const SIZES = [10_000, Number(many)];
const SAMPLES = 25;
const AT_ONCE = 1000;
const limit = 20;

const reply = { ...done, usage: { inputTokens: 10, outputTokens: 2 } };
const desk = agent({ name: "desk", model: { id: "instant", generate: async () => reply } });

const EPOCH = Date.parse("2026-01-01");
const createdAt = (n: number): number => EPOCH + n * 1000;

/** Stores a finished run in one append, which is much quicker than running it. One in 1,000 has failed. */
function storeRun(store: StoreConnection, n: number): Promise<unknown> {
  const [id, at] = [`run-${n}`, createdAt(n)];
  const whose = { tenantId: `t${n % 50}`, userId: `u${n % 400}@example.com`, sessionId: n % 20 ? undefined : `s${n}` };
  const input = `Please refund order ${n}, the ${n % 100 === 0 ? "teapot" : "kettle"} is broken.`;
  const entries = [
    { type: "run.created", at, agent: "desk", input, source: "library", ...whose },
    { type: "run.admitted", at },
    { type: "run.started", at },
    { type: "recorded", key: "reply:1", value: null, model: { id: "instant", ms: 0, usage: reply.usage, at } },
    n % 1000 === 7
      ? { type: "run.failed", at, error: { code: "STEP_FAILED", message: "No." } }
      : { type: "run.succeeded", at, output: "Done." },
  ];
  const status = n % 1000 === 7 ? "FAILED" : "SUCCEEDED";
  const standing = { status, ended: true, owner: undefined, dueAt: undefined } as const;
  return store.append(id, 0, entries, {
    kind: "run",
    agent: "desk",
    createdAt: at,
    shown: [input],
    ...whose,
    ...standing,
  });
}

async function measure(name: string, store: Store, settle?: () => Promise<unknown>): Promise<void> {
  const runtime = await createRuntime({ agents: [desk], store, logLevel: "silent" });
  const filler = await store.open({ owner: "filler", leaseMs: 60_000, log: console });
  const early = createdAt(SIZES[0] as number);
  let stored = 0;
  const lastHour = (): number => createdAt(stored - 3600);
  const user = { tenantId: "t0", userId: "u0@example.com" };
  const queries = {
    "Starting and finishing a run": () => runtime.run(desk, "Hello"),
    "Looking for runs to claim": () => filler.due({ agents: ["desk"], exceptOwners: [], exceptIds: [], limit }),
    "The newest": () => runtime.list({ limit }),
    "A tenant's failures": () => runtime.list({ tenantId: "t7", status: "FAILED", limit: 10 }),
    "A tenant's": () => runtime.list({ tenantId: "t7", roots: true, limit }),
    "A session's": () => runtime.list({ ...user, sessionId: "s400", limit }),
    "Before a time": () => runtime.list({ until: early, limit }),
    "Waiting: none": () => runtime.list({ waiting: true, limit }),
    "A word that one has": () => runtime.list({ text: "4711", limit }),
    "A word that one in 100 has": () => runtime.list({ text: "teapot", limit }),
    "A word that all have": () => runtime.list({ text: "refund", limit }),
    "One rare word, one common": () => runtime.list({ text: "order 4711", limit }),
    "A common word, in a tenant": () => runtime.list({ text: "refund", tenantId: "t7", limit }),
    "A common word, before a time": () => runtime.list({ text: "refund", until: early, limit }),
    "A common word, in the last hour": () => runtime.list({ text: "teapot", since: lastHour(), limit: 100 }),
    "A user's sessions": () => runtime.sessions.list({ ...user, limit }),
    "Usage of the first 10,000": () => runtime.usage({ by: ["tenantId", "day"], until: early }),
    "A tenant's usage in the last hour": () => runtime.usage({ tenantId: "t7", since: lastHour() }),
  };
  const rows = Object.entries(queries).map(([label, query]) => ({ label, query, ms: [] as string[] }));
  for (const size of SIZES) {
    const fill = async (): Promise<void> => {
      while (stored < size) await storeRun(filler, stored++);
    };
    await Promise.all(times(AT_ONCE, fill));
    await settle?.();
    for (const { query, ms } of rows) ms.push(median(await inTurn(SAMPLES, () => timeMs(query))).toFixed(1));
  }
  console.log(`| ${name}, ms | ${SIZES.join(" | ")} |`);
  for (const { label, ms } of rows) console.log(`| ${label} | ${ms.join(" | ")} |`);
  await Promise.all([runtime.close(), filler.close()]);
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
