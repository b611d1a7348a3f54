// Whether today's code can continue a stored run. Each check throws before the run is touched, so that the code which
// began it can still finish it.

import type { z } from "zod";
import { type Encoded, type GraphPlan, isUnfinished, type RunState, shapeOf } from "../../actors/index.ts";
import { messageOf, TroupeError } from "../../machines/error.ts";
import { codec } from "../base/codec.ts";
import { describeIssues } from "../base/validate.ts";
import { INTENT_KEY } from "../features/planning/intent.ts";
import { isUnderPolicies } from "../features/safety/redaction.ts";
import { STEP_CALL_PREFIX } from "../pipeline/custom.ts";
import { type AgentDefinition, isGraphRun, stepOptionsOf } from "../pipeline/state.ts";
import type { Approval } from "../tools/answers.ts";
import { searchToolName } from "../tools/catalog.ts";
import type { CallSetting } from "../tools/context.ts";
import { lenient } from "../tools/schema.ts";

export function codeChanged({ id }: RunState, change: string): TroupeError {
  const wayOut = "The run is untouched: finish it with the code that began it, or cancel it.";
  return new TroupeError("CODE_CHANGED", `Run "${id}" cannot be continued by this code: ${change}. ${wayOut}`);
}

const A_KIND = { agent: "an agent", graph: "a graph", workflow: "a workflow" };

/** One kind cannot read another's work, and would do all of it again. */
export function checkKind(run: RunState, kind: keyof typeof A_KIND): void {
  const hasBegun = run.calls.size > 0 || run.hasChildren || run.records.has(INTENT_KEY);
  const was = run.created.isWorkflow
    ? "workflow"
    : isGraphRun(run)
      ? "graph"
      : hasBegun || kind === "workflow"
        ? "agent"
        : kind;
  if (was !== kind) throw codeChanged(run, `"${run.created.agent}" was ${A_KIND[was]}, and is now ${A_KIND[kind]}`);
}

export function checkInput(run: RunState, { inputSchema }: { readonly inputSchema?: z.ZodType | undefined }): void {
  const { agent, input, fields } = run.created;
  // A sub-task has its parent's input, which has been through the schema already.
  if (!inputSchema || stepOptionsOf(run.created).subTask) return;
  const { data, error } = lenient(inputSchema).safeParse(codec.decode(input));
  const why = error && (isUnderPolicies(run) ? "" : ` (${describeIssues(error.issues)})`);
  if (why !== undefined) throw codeChanged(run, `the inputSchema of "${agent}" no longer takes its input${why}`);
  const dropped = fields?.find((name) => !Object.hasOwn(Object(data), name));
  if (dropped !== undefined)
    throw codeChanged(run, `the inputSchema of "${agent}" would drop "${dropped}" from its input`);
}

/** Whether a person has said, or is about to say, that the call is not to be made. */
function isRejected(run: RunState, call: string, answers: ReadonlyMap<string, Encoded> | undefined): boolean {
  const id = `${call}:approval`;
  return (codec.decode(run.questions.get(id)?.answer ?? answers?.get(id)) as Approval | undefined)?.approve === false;
}

export function checkParts(run: RunState, agent: AgentDefinition, answers?: ReadonlyMap<string, Encoded>): void {
  const gone = (part: string, name: string): string =>
    `Run "${run.id}" is waiting on ${part} "${name}", which agent "${agent.name}" no longer has. ` +
    `Restore the ${part} and resume, or cancel the run.`;
  const orphans: string[] = [];
  for (const [id, { tool: name, open }] of run.unfinishedCalls) {
    if (id.startsWith(STEP_CALL_PREFIX) || name === searchToolName(agent.toolbox.all)) continue;
    const tool = agent.toolbox.all.get(name);
    if (!tool) {
      orphans.push(id);
      continue;
    }
    const child = run.hasChildren ? run.family.children.get(id) : undefined;
    if (child && child.agent !== tool.delegate?.agent)
      throw codeChanged(run, `"${name}" is no longer the sub-agent that it called`);
    if (open && !child && !tool.execute && (open.effect !== "read" || !tool.delegate))
      throw codeChanged(run, `its call to "${name}" has started, and that tool no longer has an \`execute\``);
  }
  // Calls whose tools are gone can be rejected one at a time: the others go on waiting.
  const left = orphans.filter((id) => !isRejected(run, id, answers));
  const mayWait = (id: string): boolean =>
    left.length < orphans.length &&
    run.calls.get(id)?.stage.name === "waiting" &&
    !run.open().some(({ call, question }) => call === id && answers?.has(question.id));
  const stuck = left.find((id) => !mayWait(id));
  if (stuck !== undefined) {
    const isAsked = run.open().some(({ question }) => question.id === `${stuck}:approval`);
    const message = gone("tool", run.calls.get(stuck)?.tool ?? stuck);
    throw new TroupeError("UNKNOWN_TOOL", isAsked ? `${message} The call can also be rejected.` : message);
  }
  for (const receipt of run.receipts) {
    if (!isUnfinished(receipt) || agent.steps.some(({ name }) => name === receipt.step)) continue;
    throw new TroupeError("UNKNOWN_STEP", gone("step", receipt.step));
  }
}

/** Stored results mean what they did only in the graph that made them. It may gain tasks, which only those that have yet to start may wait for. */
export function checkShape(run: RunState, { topology }: GraphPlan<CallSetting>): void {
  const stored = shapeOf(run);
  if (!stored) return;
  const before = new Map(stored.map((task) => [task[0], task]));
  const isOld = (name: string): boolean => before.has(name);
  const describe = (kind: string, ...edges: (readonly string[])[]): string =>
    JSON.stringify([kind, edges.map((names) => names.filter(isOld).sort())]);
  /** It lost a race, so a task that needs it would fail, or go without its result. */
  const hasLost = (name: string): boolean => {
    const status = run.tasks.ended.get(name)?.status;
    return status === "cancelled" || (status === "failed" && !topology.tasks.get(name)?.optional);
  };
  const changes: string[] = [];
  for (const { name, kind, after, afterAny } of topology.tasks.values()) {
    const old = before.get(name);
    const isBegun = run.tasks.hasStarted(name) || run.tasks.ended.has(name);
    const added = isBegun ? [...after, ...afterAny].find((needed) => !isOld(needed)) : undefined;
    const lost = old ? undefined : after.find(hasLost);
    if (old && describe(old[1], old[2], old[3]) !== describe(kind, after, afterAny))
      changes.push(`"${name}" runs or waits for something else`);
    else if (added !== undefined) changes.push(`"${added}" is new, and "${name}" has started without it`);
    else if (lost !== undefined) changes.push(`"${name}" is new, and needs "${lost}", which ended with no result`);
  }
  for (const name of before.keys()) if (!topology.tasks.has(name)) changes.push(`"${name}" is gone`);
  if (changes.length === 0) return;
  throw new TroupeError(
    "GRAPH_CHANGED",
    `Graph "${run.created.agent}" has changed since run "${run.id}" began: ${changes.slice(0, 10).join(", ")}. Resume it with the old graph, or cancel it.`,
  );
}

/** States that have passed and been kept in memory. All that other code can have added since is answers. */
const readable = new WeakSet<RunState>();

/** A value that cannot be read must stop the run before any model or tool is called, not half-way. */
export function checkValues(run: RunState): void {
  const { id, created, records, questions } = run;
  const read = (path: string, value: unknown): void => {
    try {
      codec.decode(value as Encoded);
    } catch (cause) {
      const message = `Run "${id}" cannot be continued, because of its ${path}. ${messageOf(cause)} The run is untouched.`;
      throw new TroupeError("UNREADABLE_RUN", message, { cause });
    }
  };
  const isKnown = readable.has(run);
  if (!isKnown) {
    read("input", created.input);
    read("metadata", created.metadata);
    for (const [key, value] of records) if (key.startsWith("step:")) read(`result of ${key}`, value);
  }
  for (const { question, answer } of isKnown ? (run.newlyAnswered ?? []) : questions.values())
    read(`answer to ${question.id}`, answer);
  if (run.pausesOften) readable.add(run);
}
