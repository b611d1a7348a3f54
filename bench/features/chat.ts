// The CPU time of streaming through each chat protocol, against the plain event stream, and of opening a long chat.
// Build first. The client shares the server's process, and only drains the bytes.
import { agent, createRuntime, sqliteStore } from "../../dist/src/index.js";
import { serve } from "../../dist/src/interfaces/server/index.js";
import { inTurn, median, times, withFile } from "./measure.ts";

const DELTAS = 1000;
const ROUNDS = 9;
const RUNS_PER_ROUND = 10;
const MAX_RATIO = 1.5;

/** Resolves once the reader is listening, so that every protocol gets every delta. */
let listening = Promise.resolve();
const desk = agent({
  name: "desk",
  model: {
    id: "words",
    async generate({ stream }, { onText }) {
      await listening;
      const words = times(stream ? DELTAS : 1, (n) => `word${n} `);
      for (const word of words) {
        onText(word);
        await new Promise(setImmediate);
      }
      return { text: words.join(""), toolCalls: [], finishReason: "stop" };
    },
  },
  maxHistoryTurns: 1,
});

async function cpuMs(work: () => Promise<unknown>): Promise<number> {
  const before = process.cpuUsage();
  await work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

await withFile(async (file) => {
  const open = async () => {
    const runtime = await createRuntime({ agents: [desk], store: sqliteStore(file) });
    const server = await serve(runtime);
    const headers = { authorization: `Bearer ${server.token}` };
    const send = (path: string, body?: object): Promise<Response> =>
      fetch(server.url + path, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
    return { runtime, send, close: () => server.close().then(() => runtime.close()) };
  };
  const { runtime, send, close } = await open();
  const protocols: Record<string, (id: string) => Promise<Response>> = {
    async events(id) {
      await runtime.spawn(desk, "Go", { id, sessionId: id });
      return send(`/v1/runs/${id}/events`);
    },
    useChat: (id) =>
      send("/v1/ui/desk", { id, messages: [{ id, role: "user", parts: [{ type: "text", text: "Go" }] }] }),
    "AG-UI": (id) =>
      send("/v1/ag-ui/desk", { threadId: id, runId: id, messages: [{ id, role: "user", content: "Go" }] }),
  };
  async function read(start: (id: string) => Promise<Response>): Promise<void> {
    const response = start(crypto.randomUUID());
    listening = response.then(() => {});
    const frames = (await (await response).text()).split("data: ").length;
    if (frames < DELTAS) throw new Error(`A stream had only ${frames} frames.`);
  }
  const costs = Object.entries(protocols).map(([name, start]) => ({ name, start, ms: [] as number[] }));
  for (let round = 0; round < ROUNDS; round++)
    for (const { start, ms } of costs) ms.push(await cpuMs(() => inTurn(RUNS_PER_ROUND, () => read(start))));
  for (const { name, ms } of costs) {
    const ratio = median(ms) / median(costs[0]?.ms ?? []);
    console.log(`${name}: ${(median(ms) / RUNS_PER_ROUND).toFixed(1)} ms of CPU, ${ratio.toFixed(2)} times`);
    if (ratio > MAX_RATIO) process.exitCode = 1;
  }

  const lengths = [50, 1000];
  for (const turns of lengths) await inTurn(turns, () => runtime.run(desk, "Go", { sessionId: `long-${turns}` }));
  await close();
  for (const turns of lengths) {
    const ms = await inTurn(ROUNDS, async () => {
      const cold = await open();
      return cpuMs(async () => (await cold.send(`/v1/ui/desk/long-${turns}`)).json()).finally(cold.close);
    });
    console.log(`opening a chat of ${turns} turns in a new runtime: ${median(ms).toFixed(1)} ms of CPU`);
  }
});
