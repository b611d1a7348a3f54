// node run.mjs [--peer a,b] [--workload W2,W5] [--timeout 30] [--scale 1] [--prof dir] [--force] > results.jsonl
import { fork, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { parseArgs } from "node:util";
import { applies, peers } from "./peers.mjs";
import { installSize } from "./size.mjs";
import { workloads } from "./workloads.mjs";

const text = (fallback) => ({ type: "string", default: fallback });
const { values: args } = parseArgs({
  options: {
    peer: text(),
    workload: text(),
    timeout: text("30"),
    scale: text("1"),
    prof: text(),
    force: { type: "boolean" },
  },
});
const chosen = (list, ...names) => !list || list.split(",").some((name) => names.includes(name));
const round = (_, v) => (typeof v === "number" && !Number.isInteger(v) ? Number(v.toPrecision(4)) : v);

function cell(peer, workload, baseURL) {
  const dir = mkdtempSync(`${tmpdir()}/agent-bench-`),
    start = performance.now();
  const prof = args.prof
    ? ["--cpu-prof", `--cpu-prof-dir=${args.prof}`, `--cpu-prof-name=${peer}.${workload}.cpuprofile`]
    : [];
  const child = spawnSync(
    process.execPath,
    ["--expose-gc", ...prof, `${import.meta.dirname}/worker.mjs`, peer, workload, dir, ...(baseURL ? [baseURL] : [])],
    {
      env: { HOME: dir, BENCH_SCALE: args.scale }, // nothing inherited: no API keys, no tracing settings
      timeout: args.timeout * 1000,
      killSignal: "SIGKILL",
      encoding: "utf8",
    },
  );
  const processS = (performance.now() - start) / 1000;
  rmSync(dir, { recursive: true });
  if (child.error?.code === "ETIMEDOUT") return { status: "timeout", processS };
  if (child.status !== 0)
    return { status: "crash", error: `${child.signal ?? child.status}: ${child.stderr.slice(0, 600)}`, processS };
  return { ...JSON.parse(child.stdout.trim().split("\n").at(-1)), processS };
}

const mock = fork(`${import.meta.dirname}/mock.mjs`);
const [baseURL] = await once(mock, "message");
for (const [workload, w] of Object.entries(workloads)) {
  if (!chosen(args.workload, workload, workload.split("-")[0])) continue;
  for (const [peer, p] of Object.entries(peers)) {
    if (!chosen(args.peer, peer) || !(args.force || applies(p, workload))) continue;
    const tries = Array.from({ length: w.processes ?? 1 }, () => cell(peer, workload, w.http && baseURL));
    const result = tries.find((t) => t.status !== "ok") ?? tries.sort((a, b) => a.wallMs - b.wallMs)[tries.length >> 1];
    if (!["ok", "timeout"].includes(result.status)) process.exitCode = 1;
    console.log(
      JSON.stringify(
        { peer, workload, ...result, ...(workload === "W9" && p.packages && installSize(p.packages)) },
        round,
      ),
    );
  }
}
mock.disconnect();
