// node targets.mjs results.jsonl: Troupe against the best peer of its class in the same run. Exits 1 if a target is missed.
import { readFileSync } from "node:fs";

const inMemory = ["pi", "ai", "openai-agents", "langgraph", "mastra"];
const durable = [
  "pi-durable",
  "langgraph-sqlite",
  "langgraph-sqlite-delta",
  "mastra-durable",
  "mastra-durable-delta",
  "mastra-libsql",
];

// [ours, against, workload, times better than the best of them, figure]
const targets = [
  ["troupe", inMemory.slice(1), "W1", 2], // pi's one-shot has no lifecycle or journal, and costs less than starting one machine
  ["troupe", inMemory, "W2", 8],
  ["troupe", inMemory, "W3", 2],
  ["troupe", inMemory, "W4", 2],
  ["troupe", inMemory, "W5-500", 6],
  ["troupe", inMemory, "W7-fan1000", 50],
  ["troupe", inMemory, "W7-chain100", 3],
  ["troupe", inMemory, "W8", 1.2, "heapKBPerRun"],
  ["troupe-sqlite", durable, "W2", 8],
  ["troupe-sqlite", durable, "W3", 5],
  ["troupe-sqlite", durable, "W5-500", 8],
  ["troupe-sqlite", durable, "W5-500", 1.5, "diskKB"], // the tool results alone are 500 KB
  ["troupe-sqlite", durable, "W6-c100", 25],
  ["troupe-sqlite", durable, "W7-fan1000", 35],
  ["troupe-sqlite", durable, "W7-chain100", 4],
  ["troupe-sqlite", durable, "W9", 1.5],
];

const rows = readFileSync(process.argv[2], "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line))
  .filter((row) => row.status === "ok");
const best = (peers, workload, figure) =>
  rows.filter((row) => peers.includes(row.peer) && row.workload === workload).sort((a, b) => a[figure] - b[figure])[0];

let met = 0;
for (const [ours, against, workload, times, figure = "wallMs"] of targets) {
  const own = best([ours], workload, figure),
    peer = best(against, workload, figure);
  const ratio = own && peer ? peer[figure] / own[figure] : 0;
  if (ratio >= times) met++;
  const seen = ratio ? `${ratio.toFixed(1)}x (${own[figure]} against ${peer.peer} ${peer[figure]})` : "not measured";
  console.log(`${ratio >= times ? "met   " : "missed"} ${ours} ${workload} ${figure}: ${seen}, target ${times}x`);
}
console.log(`${met} of ${targets.length} targets met`);
process.exitCode = met === targets.length ? 0 : 1;
