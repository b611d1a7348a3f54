import type { Run, TaskView } from "../../../../actors/index.ts";
import { unless } from "../../../../machines/error.ts";
import { validate } from "../../../base/validate.ts";
import { listOptionsSchema } from "../../../runtime/queries/options.ts";
import type { Runtime } from "../../../runtime/runtime.ts";
import { type StoreFlags, storeAbsence, withRuntime, withStoredRun } from "../project/open.ts";
import { describePending, describeUnknownEffects, preview, textOf } from "../terminal/describe.ts";
import { EXIT } from "../terminal/exit.ts";
import { parseJson } from "../terminal/input.ts";
import { note, oneLine, print, printTable, toJson } from "../terminal/output.ts";

/** Enough of an input to know the run by. */
const INPUT_CHARS = 40;

/** Any other filter has the name that `list` gives it. */
interface RunsFlags extends StoreFlags {
  readonly status?: string;
  readonly tenant?: string;
  readonly user?: string;
  readonly session?: string;
  readonly limit: string;
}

export async function runsCommand(flags: RunsFlags): Promise<number> {
  const { tenant: tenantId, user: userId, session: sessionId } = flags;
  const given = Object.entries(flags).filter(([name]) => name in listOptionsSchema.shape);
  const status = flags.status?.toUpperCase();
  const asked = { ...Object.fromEntries(given), status, tenantId, userId, sessionId, limit: Number(flags.limit) };
  const query = validate(listOptionsSchema, asked, "INVALID_OPTION", "runs");
  const absence = storeAbsence(flags);
  const page: { runs: Run[]; cursor?: string } = absence
    ? { runs: [] }
    : await withRuntime({ ...flags, readsOnly: true }, [], (runtime) => runtime.list(query));

  if (flags.json) print(toJson(page));
  else if (page.runs.length > 0) printRuns(page.runs);
  else note(absence ? `No runs. ${absence}` : "No runs.");
  if (page.cursor && !flags.json) note(`There are more: add --cursor ${page.cursor}`, "dim");
  return EXIT.succeeded;
}

function printRuns(runs: readonly Run[]): void {
  const heading = ["ID", "STATUS", "AGENT", "UPDATED", "INPUT"];
  const rows = runs.map(({ id, status, agent, updatedAt, input }) => [
    oneLine(id),
    status,
    agent,
    updatedAt.replace(/\.\d+/, ""),
    preview(input, INPUT_CHARS),
  ]);
  printTable(heading, rows);
}

const LABEL_CHARS = 9;

export async function showCommand(id: string, flags: StoreFlags): Promise<number> {
  await withStoredRun(flags, id, async (runtime) => {
    const run = await runtime.get(id);
    if (flags.json) print(toJson(run));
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

interface SendFlags extends StoreFlags {
  readonly key?: string;
}

export function steerCommand(id: string, text: string, flags: SendFlags): Promise<number> {
  return send(id, "message", flags, (runtime) => runtime.steer(id, text, { key: flags.key }));
}

export function signalCommand(id: string, name: string, json: string | undefined, flags: SendFlags): Promise<number> {
  const data = json === undefined ? undefined : parseJson(json, "The signal's data", "INVALID_OPTION");
  return send(id, "signal", flags, (runtime) => runtime.signal(id, name, data, { key: flags.key }));
}

async function send(
  id: string,
  what: string,
  flags: StoreFlags,
  store: (runtime: Runtime) => Promise<void>,
): Promise<number> {
  const run = await withStoredRun({ ...flags, readsOnly: false }, id, async (runtime) => {
    await store(runtime);
    return runtime.get(id);
  });
  print(flags.json ? toJson(run) : `Run ${oneLine(id)} has the ${what}.`);
  return EXIT.succeeded;
}

export async function cancelCommand(id: string, flags: StoreFlags): Promise<number> {
  const run = await withStoredRun({ ...flags, readsOnly: false }, id, (runtime) => runtime.cancel(id));
  const isCancelled = run.status === "CANCELLED";
  if (flags.json) print(toJson(run));
  else {
    print(`Run ${oneLine(id)} ${isCancelled ? "is cancelled" : `had already ended as ${run.status}`}.`);
    for (const effect of describeUnknownEffects(run)) print(effect, "yellow");
  }
  return isCancelled ? EXIT.succeeded : EXIT.failed;
}
