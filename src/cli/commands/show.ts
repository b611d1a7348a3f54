import type { Run } from "../../../actors/run.ts";
import { describePending, describeUnknownEffects, textOf } from "../describe.ts";
import { EXIT } from "../exit.ts";
import { type StoreFlags, withStoredRun } from "../open.ts";
import { oneLine, print, toJson } from "../terminal.ts";

const LABEL_CHARS = 9;

export async function main(id: string, flags: StoreFlags): Promise<number> {
  const run = await withStoredRun(flags, id, (runtime) => runtime.get(id));
  if (flags.json) print(toJson(run));
  else printRun(run);
  return EXIT.succeeded;
}

function printRun(run: Run): void {
  const { usage, error, steps } = run;
  const fields = {
    Run: oneLine(run.id),
    Status: run.status,
    Agent: run.agent,
    User: run.userId,
    Source: run.source,
    Created: run.createdAt,
    Updated: run.updatedAt,
    Tokens: `${usage.inputTokens} in, ${usage.outputTokens} out`,
    Cost: usage.costUsd === undefined ? undefined : `$${usage.costUsd.toFixed(6)}`,
    Steps: steps.map(({ name, status }) => `${name} ${status.toLowerCase()}`).join("\n") || undefined,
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
