// Times searches of large collections on SQLite. It reaches below the public API, so it runs the source.

import { agent, createRuntime } from "../../src/index.ts";
import { assemble } from "../../src/runtime/assemble.ts";
import type { Embedder } from "../../src/search/embedder.ts";
import { timeMs, withFile } from "./measure.ts";
import { done } from "./tool-loop.ts";

const BATCH = 1000;
const SEARCHES = 40;

let seed = 1;
function random(): number {
  seed = (seed * 48_271) % 2_147_483_647;
  return seed / 2_147_483_647;
}

/** Words are as unevenly common as in real text: the commonest is in most records. */
const sentence = (words: number): string =>
  Array.from({ length: words }, () => `w${Math.floor(30_000 ** random())}`).join(" ");

const embedder: Embedder = {
  id: "random",
  embed: async (texts) => texts.map(() => Array.from({ length: 1536 }, () => random() - 0.5)),
};

async function measure(
  storePath: string,
  size: number,
  queries: Record<string, () => string>,
  using?: Embedder,
): Promise<void> {
  const options = { storePath };
  const address = { kind: "memory", userId: "user", key: ["desk", "notes"] } as const;
  const data = { kind: "memory", at: new Date().toISOString() };
  const writer = await assemble(options);
  for (let at = 0; at < size; at += BATCH) {
    const records = Array.from({ length: BATCH }, (_, n) => ({ id: `memory_${at + n}`, text: sentence(15), data }));
    await writer.collections.of(address).change(() => ({ put: records }), { embedder: using });
  }
  await writer.close();

  const reader = await assemble(options);
  const search = (query: string): Promise<unknown> =>
    reader.collections.of(address).search(query, { limit: 6, embedder: using });
  console.log(
    `${size} records, ${using ? "hybrid" : "text"}: first load ${(await timeMs(() => search("w9"))).toFixed(0)} ms`,
  );
  for (const [name, query] of Object.entries(queries)) await report(name, () => search(query()));
  await reader.close();
}

async function report(name: string, act: () => Promise<unknown>): Promise<void> {
  const times: number[] = [];
  for (let n = 0; n < SEARCHES; n++) times.push(await timeMs(act));
  times.sort((a, b) => a - b);
  console.log(`  ${name}: median ${times[SEARCHES / 2]?.toFixed(1)} ms, p90 ${times[SEARCHES * 0.9]?.toFixed(1)} ms`);
}

/** Whole turns of a user whose memories the records are. */
async function measureRecall(storePath: string): Promise<void> {
  const model = { id: "instant", generate: async () => ({ ...done, text: '{"found":[]}' }) };
  const runtime = await createRuntime({ storePath, agents: [agent({ name: "desk", model, memory: true })] });
  await report("a whole turn with recall", () => runtime.run("desk", sentence(8), { userId: "user", sessionId: "s" }));
  await runtime.close();
}

const usual = { "8 words": () => sentence(8) };
await withFile(async (file) => {
  await measure(file, 100_000, {
    ...usual,
    "the commonest words": () => "w1 w2 w3",
    "5,000 words": () => sentence(5000),
  });
  await measureRecall(file);
});
await withFile((file) => measure(file, 10_000, usual, embedder));
