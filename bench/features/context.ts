/** What a turn costs early and late in a session, at a fixed budget. Run `npm run build` first. */
import { agent, createRuntime, type Model, memoryStore, type Store, sqliteStore } from "../../dist/src/index.js";
import { median, withFile } from "./measure.ts";

const SESSIONS = 7;
/** A figure covers the turns this far either side of its own, so that it includes a turn that begins a summary. */
const SPAN = 5;
const MARKS = [10, 100, 1000];
const CONTEXT_BUDGET = 2000;

const answering = (id: string, text: string): Model => ({
  id,
  generate: async () => ({ text, toolCalls: [], finishReason: "stop" }),
});

const desk = agent({
  name: "desk",
  model: answering("instant", "The parcel left the depot this morning and should arrive soon. ".repeat(10)),
  summaryModel: answering("summaries", JSON.stringify({ summary: "A parcel is late. ".repeat(30), keyPassages: [] })),
  contextBudget: CONTEXT_BUDGET,
});

/** For each mark, the mean milliseconds of a turn in the median session. */
async function measure(store: Store): Promise<number[]> {
  const runtime = await createRuntime({ agents: [desk], store });
  const sessions: number[][] = [];
  for (let session = 0; session <= SESSIONS; session++) {
    const times: number[] = [];
    for (let turn = 1; turn <= Math.max(...MARKS) + SPAN; turn++) {
      const startedAt = performance.now();
      const { error } = await runtime.run(desk, `Any news of order ${turn}?`, { sessionId: `s${session}` });
      if (error) throw new Error(error.message);
      times.push(performance.now() - startedAt);
    }
    // The first only warms the code up, which would otherwise make turn 10 look slow.
    if (session > 0) sessions.push(times);
  }
  await runtime.close();
  return MARKS.map((mark) => {
    const means = sessions.map((times) => times.slice(mark - SPAN, mark + SPAN).reduce((a, b) => a + b) / (2 * SPAN));
    return median(means);
  });
}

const stores = { memory: () => memoryStore(), SQLite: sqliteStore };
console.log(`| Store | ${MARKS.map((mark) => `Turn ${mark}`).join(" | ")} | Last against first |`);
for (const [name, open] of Object.entries(stores)) {
  const times = await withFile((file) => measure(open(file)));
  const ratio = (times.at(-1) as number) / (times[0] as number);
  console.log(`| ${name} | ${times.map((ms) => ms.toFixed(2)).join(" | ")} | ${ratio.toFixed(2)}x |`);
  if (ratio > 2) process.exitCode = 1;
}
