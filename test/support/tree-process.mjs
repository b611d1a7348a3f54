import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { createRuntime, tool } from "troupe";
import { serveCalls } from "./serve-calls.mjs";
import { caller } from "./tree.mjs";

const { folder, dieIn, gated } = JSON.parse(process.argv[2]);

function step(name, options) {
  const execute = (_, { runId }) => {
    appendFileSync(join(folder, "ledger"), `${name} ${runId}\n`);
    if (name === dieIn) process.kill(process.pid, "SIGKILL");
    return name;
  };
  return tool({ name, execute, sequential: true, ...options });
}

/** Each level writes, checks, and only then calls the next. */
const level = (n, last) => caller(`a${n}`, [step(`write${n}`), step(`check${n}`, { effect: "idempotent" }), last]);
const root = level(1, level(2, level(3, step("pay", { needsApproval: Boolean(gated) }))));
const runtime = await createRuntime({ agents: [root], storePath: join(folder, "runs.db"), logLevel: "silent" });

serveCalls({
  run: (id) => runtime.run(root, "Go.", { id }),
  resume: (id, answers) => runtime.resume(id, answers),
  async orchestrate(ids) {
    const handles = await Promise.all(ids.map((id) => runtime.spawn(root, "Go.", { id })));
    return Promise.all(handles.map((handle) => handle.result()));
  },
});
