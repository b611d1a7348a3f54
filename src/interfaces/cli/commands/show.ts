import type { Run, TaskView } from "../../../../actors/index.ts";
import { unless } from "../../../../machines/error.ts";
import type { Runtime } from "../../../runtime/runtime.ts";
import { withStoredRun } from "../project/open.ts";
import type { StoreFlags } from "../project/store-flags.ts";
import { describePending, describeUnknownEffects, textOf } from "../terminal/describe.ts";
import { EXIT } from "../terminal/exit.ts";
import { jsonLine, oneLine, print } from "../terminal/output.ts";

const LABEL_CHARS = 9;

export async function showCommand(id: string, flags: StoreFlags): Promise<number> {
  await withStoredRun(flags, id, "read", async (runtime) => {
    const run = await runtime.get(id);
    if (flags.json) print(jsonLine(run));
    else printRun(run, await describeChildren(runtime, run));
  });
  return EXIT.succeeded;
}

/** One line for each run below this one, indented by depth. A child that is not in this store has no status. */
async function describeChildren(runtime: Runtime, { children = [] }: Run): Promise<string[]> {
  const described = children.map(async ({ id, agent }) => {
    const child = await runtime.get(id).catch(unless("UNKNOWN_RUN"));
    const below = child ? await describeChildren(runtime, child) : [];
    return [oneLine(`${agent} ${child?.status ?? "-"} ${id}`), ...below.map((line) => `  ${line}`)];
  });
  return (await Promise.all(described)).flat();
}

function describeTask({ name, status, error }: TaskView): string {
  return oneLine(`${name} ${status}${error ? ` (${error.code})` : ""}`);
}

function printRun(run: Run, children: readonly string[]): void {
  const { usage, error, steps } = run;
  const fields = {
    Run: oneLine(run.id),
    Status: run.status,
    Agent: run.agent,
    Parent: run.parentId && oneLine(run.parentId),
    Tenant: run.tenantId,
    User: run.userId,
    Session: run.sessionId,
    Source: run.source,
    Created: run.createdAt,
    Updated: run.updatedAt,
    Tokens: `${usage.inputTokens} in, ${usage.outputTokens} out`,
    Cost: usage.costUsd === undefined ? undefined : `$${usage.costUsd.toFixed(6)}`,
    Steps: steps.map(({ name, status }) => `${name} ${status.toLowerCase()}`).join("\n") || undefined,
    Tasks: run.tasks?.map(describeTask).join("\n") || undefined,
    Children: children.join("\n") || undefined,
    Input: run.input,
    Output: run.output,
    Error: error && `${error.code}: ${error.message}`,
  };
  for (const [label, value] of Object.entries(fields)) {
    // Later lines are indented, so that a model's text cannot pass for a field.
    if (value !== undefined)
      print(label.padEnd(LABEL_CHARS) + textOf(value).replaceAll("\n", `\n${" ".repeat(LABEL_CHARS)}`));
  }
  for (const line of [...run.pending.map(describePending), ...describeUnknownEffects(run)])
    print(`\n${line}`, "yellow");
}
