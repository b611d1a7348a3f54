import { tool } from "troupe";
import { expect } from "vitest";
import { eventually } from "./ledger-world.ts";

/** A `write` tool that notes its name in `ledger`. */
export const noting = (ledger: string[], name: string, options = {}) =>
  tool({ name, execute: () => ledger.push(name) && name, ...options });

/** A tool that never returns. It notes its start, and its abort. */
export const hanging = (ledger: string[], name: string, options = {}) =>
  tool({
    name,
    execute: (_, { signal }) => {
      ledger.push(name);
      return new Promise(() => signal.addEventListener("abort", () => ledger.push(`${name} aborted`)));
    },
    ...options,
  });

export const statuses = async (runtime) =>
  Object.fromEntries((await runtime.list()).runs.map(({ agent, status }) => [agent, status]));

/** The run, once it has this many pending items. */
export const asking = (runtime, id: string, count = 1) =>
  eventually(async () => {
    const run = await runtime.get(id);
    expect(run.pending).toHaveLength(count);
    return run;
  });
