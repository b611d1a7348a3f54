// The requests that Studio's pages make, among 10,000 runs and 100,000, of which 1,000 wait for an approval.
// Build first, and name SQLite, Postgres or NATS for one alone.
import * as troupe from "../../dist/src/index.js";
import { natsStore } from "../../dist/src/interfaces/nats/index.js";
import { postgresStore } from "../../dist/src/interfaces/postgres/index.js";
import { natsServer } from "../../test/support/nats-process.ts";
import { postgresServer } from "../../test/support/postgres-process.ts";
import { type Client, clientOf } from "./client.ts";
import { desk, model, sound } from "./desk.ts";
import { inTurn, median, timeMs, times, withFile } from "./measure.ts";

const SIZES = [10_000, 100_000];
const WAITING = 1000;
const AT_ONCE = 200;
const ROUNDS = 5;
/** So each user's runs are spread thinly over the whole store. */
const USERS = 5000;

const pages: Record<string, string[]> = {
  board: ["runs?roots=true&limit=50"],
  "board, by status": ["runs?roots=true&limit=50&status=SUCCEEDED"],
  "search for a user": ["agents", "runs?limit=50&text=u7"],
  inbox: ["runs?waiting=true&order=oldest&limit=250"],
  overview: ["usage?by=day", "usage?by=agent", "usage?by=tenantId"],
  "a run": ["runs/r0", "runs/r0/messages", "runs/r0/decisions", "runs?forkOf=r0&agent=desk&userId=u0"],
  "a graph of 1,000 tasks": ["runs/wide", "runs/wide/decisions", "runs?forkOf=wide&agent=wide"],
};

/** The Inbox reads every page of what waits. */
async function read(client: Client, path: string, cursor?: string): Promise<void> {
  const reply = await client.ask(`/v1/${path}${cursor ? `&cursor=${cursor}` : ""}`);
  const next = path.includes("waiting") && JSON.parse(reply).cursor;
  if (next) await read(client, path, next);
}

/** For each size, the milliseconds of each page. */
async function measure(store: troupe.Store): Promise<number[][]> {
  const wide = troupe.graph({ name: "wide", tasks: { all: { each: () => times(1000, Number), execute: () => 1 } } });
  const payer = desk({ name: "payer", model: model(1, 1, () => "pay") });
  const runtime = await troupe.createRuntime({ agents: [desk(), payer, wide], store });
  const client = await clientOf(runtime);
  sound(await runtime.run(wide, "Go", { id: "wide" }));
  for (const paused of await Promise.all(times(WAITING, () => runtime.run(payer, "Pay")))) sound(paused, "PAUSED");
  let made = 0;
  const columns = await inTurn(SIZES.length, async (index) => {
    const fill = async (): Promise<void> => {
      while (made < (SIZES[index] as number)) {
        const n = made++;
        sound(await runtime.run("desk", "Hi", { id: `r${n}`, userId: `u${n % USERS}` }));
      }
    };
    await Promise.all(times(AT_ONCE, fill));
    // On NATS, the index may still be catching up with the flood.
    while ((await runtime.list({ status: "RUNNING" })).runs.length > 0);
    const all = Object.values(pages);
    const open = (page: number): Promise<unknown> => Promise.all(all[page]?.map((path) => read(client, path)) ?? []);
    return inTurn(all.length, async (page) => median(await inTurn(ROUNDS, () => timeMs(() => open(page)))));
  });
  await client.close();
  await runtime.close();
  return columns;
}

const stores: Record<string, () => Promise<number[][]>> = {
  SQLite: () => withFile((file) => measure(troupe.sqliteStore(file))),
  async Postgres() {
    const server = await postgresServer();
    return measure(postgresStore({ url: server.url })).finally(server.remove);
  },
  async NATS() {
    const server = await natsServer();
    return measure(natsStore({ servers: server.url })).finally(server.remove);
  },
};

const titles: string[] = [];
const columns: number[][] = [];
for (const [name, run] of Object.entries(stores).filter(([name]) => name === (process.argv[2] ?? name))) {
  titles.push(...SIZES.map((size) => `${name}, ${size.toLocaleString("en")}`));
  columns.push(...(await run()));
}
console.log(`| Page | ${titles.join(" | ")} |\n| --- |${" --: |".repeat(titles.length)}`);
for (const [row, page] of Object.keys(pages).entries())
  console.log(`| ${page} | ${columns.map((column) => column[row]?.toFixed(0)).join(" | ")} |`);
