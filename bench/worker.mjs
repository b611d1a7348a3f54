// One (peer, workload) in this process; prints one JSON line. Started by run.mjs.
import "./env.mjs";
import { peers } from "./peers.mjs";
import { workloads } from "./workloads.mjs";

const [peer, workload, dir, baseURL] = process.argv.slice(2);
const { adapter, options } = peers[peer];
let result;
try {
  const figures = await workloads[workload].run({
    adapter: await import(`./adapters/${adapter}.mjs`),
    ...options,
    dir,
    baseURL,
  });
  gc();
  result = {
    status: "ok",
    ...figures,
    peakRssMB: process.resourceUsage().maxRSS / 1024,
    heapMB: process.memoryUsage().heapUsed / 2 ** 20,
  };
} catch (error) {
  result = { status: error.code === "ERR_ASSERTION" ? "wrong" : "error", error: String(error.stack).slice(0, 600) };
}
process.stdout.write(`${JSON.stringify(result)}\n`, () => process.exit());
