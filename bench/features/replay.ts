// Replay against running, on SQLite. Build first, and run it with `--expose-gc`. An argument gives the number of runs.
import { z } from "zod";
import { agent, createRuntime, type Model, sqliteStore, tool } from "../../dist/src/index.js";
import { replay, scriptedModel } from "../../dist/src/interfaces/testing/index.js";
import { inTurn, times, withFile } from "./measure.ts";

const RUNS = Number(process.argv[2] ?? 10_000);
/** For both sides. It is `replay`'s default. */
const CONCURRENCY = 4;

const script = [{ toolCalls: [{ name: "refund", args: { cents: 4200 } }] }, "Refunded."];
// A scripted model keeps each request, so none lasts for more than one.
const model: Model = { id: "scripted", generate: (...given) => scriptedModel(script).generate(...given) };
const refund = tool({ name: "refund", inputSchema: z.object({ cents: z.number() }), execute: () => "paid" });
const desk = agent({ name: "desk", model, tools: [refund] });

async function measure(work: () => Promise<unknown>): Promise<{ ms: number; cpuMs: number }> {
  const [began, cpu] = [performance.now(), process.cpuUsage()];
  await work();
  const { user, system } = process.cpuUsage(cpu);
  return { ms: Math.round(performance.now() - began), cpuMs: Math.round((user + system) / 1000) };
}

await withFile(async (file) => {
  const store = sqliteStore(file);
  const running = await measure(async () => {
    const runtime = await createRuntime({ agents: [desk], store });
    await Promise.all(
      times(CONCURRENCY, () => inTurn(RUNS / CONCURRENCY, async (n) => void (await runtime.run(desk, `Order ${n}`)))),
    );
    await runtime.close();
  });

  const heapMb: number[] = [];
  let same = 0;
  const onResult = ({ verdict }: { verdict: string }): void => {
    if (verdict !== "same" || ++same % (RUNS / 2) > 0) return;
    globalThis.gc?.();
    heapMb.push(Math.round(process.memoryUsage().heapUsed / 1e5) / 10);
  };
  const replaying = await measure(() => replay({ store, agent: desk, concurrency: CONCURRENCY, onResult }));
  if (same !== RUNS) throw new Error(`Only ${same} of ${RUNS} runs were the same.`);
  console.table({ running, replaying });
  console.log(`Heap halfway and at the end, with the report: ${heapMb.join(" and ")} MB`);
});
