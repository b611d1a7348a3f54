// node table.mjs a.jsonl [b.jsonl ...]: Markdown tables. With several files, each cell is its fastest pass.
import { readFileSync } from "node:fs";
import { peers } from "./peers.mjs";

const rows = process.argv.slice(2).flatMap((file) =>
  readFileSync(file, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line)),
);
const number = (n) => Number(n.toPrecision(n < 10 ? 2 : 3)).toLocaleString("en");
function cell(peer, workload, field = "wallMs", divisor = 1) {
  const all = rows.filter((r) => r.peer === peer && r.workload === workload);
  const best =
    all.find((r) => !["ok", "timeout"].includes(r.status)) ??
    all.sort((a, b) => (a.wallMs ?? 1e9) - (b.wallMs ?? 1e9))[0];
  if (best && best.status !== "ok") return best.status;
  return best?.[field] === undefined ? "" : number(best[field] / divisor);
}
function table(columns) {
  const body = Object.keys(peers).map((peer) => [peer, ...Object.values(columns).map((c) => cell(peer, ...c))]);
  const head = ["peer", ...Object.keys(columns)];
  for (const line of [head, head.map(() => "-"), ...body.filter((b) => b.slice(1).some(Boolean))])
    console.log(`|${line.join("|")}|`);
  console.log();
}
const times = (...workloads) => Object.fromEntries(workloads.map((w) => [w, [w]]));

table({
  ...times("W1", "W2"),
  "W2 CPU": ["W2", "cpuMs"],
  ...times("W3", "W4", "W5-50", "W5-500"),
  "W8 KB": ["W8", "heapKBPerRun"],
  ...times("W9"),
  MB: ["W9", "installMB"],
  packages: ["W9", "packages"],
});
table({ ...times("W6-c100", "W7-fan100", "W7-fan1000", "W7-chain100") });
table(
  Object.fromEntries(
    ["W2", "W5-50", "W5-500"].flatMap((w) => [
      [`${w} disk MB`, [w, "diskKB", 1024]],
      [`${w} written MB`, [w, "writtenKB", 1024]],
    ]),
  ),
);
