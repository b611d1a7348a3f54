import {
  type Encoded,
  fingerprintOf,
  isRedacted,
  isSettledByRuntime,
  type ModelCall,
  type RunState,
  readJournal,
  type SandboxOutcome,
  type Supervisor,
  WORKFLOW_CALL,
} from "../../../../actors/index.ts";
import { errorFrom } from "../../../../machines/error.ts";
import { codec } from "../../../base/codec.ts";
import { redaction } from "../../../features/safety/redaction.ts";
import { stepOptionsOf } from "../../../pipeline/state.ts";
import type { EarlierMessage, RunOptions } from "../../../runtime/executor/run-options.ts";
import type { MadeCall } from "./isolated-run.ts";

/** Something that a stored run asked of the world, until a replay has asked for the same. */
interface PastRequest extends MadeCall {
  readonly print: string;
  isUsed?: boolean;
}

export interface PastCall extends PastRequest {
  /** How many replies of a model came before it. */
  readonly turn: number;
  readonly outcome: SandboxOutcome | undefined;
}

export interface PastAnswer extends PastRequest {
  readonly answer: unknown;
  readonly at: number;
}

/** What a replay needs of a stored run. */
export interface PastRun {
  readonly state: RunState;
  readonly calls: readonly PastCall[];
  readonly answers: readonly PastAnswer[];
  readonly modelCalls: ReadonlyMap<string, ModelCall>;
  /** Without those that a tool started: its stored result stands for them. */
  readonly children: readonly PastRun[];
}

export function printOf({ kind, tool, args }: MadeCall): string {
  return fingerprintOf([kind, tool, kind && isSettledByRuntime({ kind }) ? undefined : args]);
}

/** What a root's caller gave beside the input, as far as a case can hold it. */
export function optionsOf({
  created,
}: RunState): Pick<RunOptions, "tenantId" | "userId" | "scopes" | "metadata" | "attachments" | "history"> {
  const { tenantId, userId, scopes } = created;
  const { attachments, conversation } = stepOptionsOf(created);
  const metadata = codec.decode(created.metadata) as RunOptions["metadata"];
  return {
    tenantId,
    userId,
    scopes,
    metadata,
    attachments,
    history: conversation as readonly EarlierMessage[] | undefined,
  };
}

export function treeOf(run: PastRun): PastRun[] {
  return [run, ...run.children.flatMap(treeOf)];
}

/** Throws, with the reason, for a run that cannot be replayed faithfully. */
export async function readPastRun(supervisor: Supervisor, id: string): Promise<PastRun> {
  const state = await supervisor.storedState(id);
  const obstacle = obstacleIn(state);
  if (obstacle) throw new Error(`It cannot be replayed: ${obstacle}.`);

  const calls = new Map<string, PastCall>();
  const asked = new Map<string, MadeCall>();
  const answers: PastAnswer[] = [];
  const modelCalls = new Map<string, ModelCall>();
  const request = (tool: string, args: Encoded, kind?: MadeCall["kind"]): MadeCall => ({
    tool,
    args: codec.decode(args),
    ...(kind && { kind }),
  });
  for (const entry of (await readJournal(supervisor.store, id)).entries) {
    if (entry.type === "recorded" && entry.model) modelCalls.set(entry.key, entry.model);
    else if (entry.type === "call.started" && !calls.has(entry.call)) {
      // A sub-agent is replayed, not given its result.
      if (state.family.children.has(entry.call)) continue;
      const made = request(entry.tool, entry.args);
      const outcome = outcomeOf(state, entry.call, entry.isTask);
      // A plan's or a graph's tasks are in no turn.
      calls.set(entry.call, { ...made, print: printOf(made), turn: entry.isTask ? 0 : modelCalls.size, outcome });
    } else if (entry.type === "call.waiting" || (entry.type === "wait.started" && entry.call === WORKFLOW_CALL)) {
      const { question } = entry;
      asked.set(question.id, request(question.tool, question.args, question.kind));
    } else if (entry.type === "call.answered") {
      const made = asked.get(entry.id);
      if (made) answers.push({ ...made, print: printOf(made), answer: codec.decode(entry.answer), at: entry.at });
    }
  }

  const { family } = state;
  const nested = new Set([...calls.keys()].flatMap((call) => family.madeBy(call)));
  const own = [...family.children.values()].filter((child) => !nested.has(child));
  const remote = own.find(({ isRemote }) => isRemote);
  if (remote) throw new Error(`It cannot be replayed: "${remote.agent}" ran in another service.`);
  const children = await Promise.all(own.map((child) => readPastRun(supervisor, child.id)));
  return { state, calls: [...calls.values()], answers, modelCalls, children };
}

function obstacleIn(state: RunState): string | undefined {
  const { conversation } = stepOptionsOf(state.created);
  if (!state.created.parent && conversation?.some(({ content }) => typeof content !== "string"))
    return "its history has attachments";
  if (state.created.forkOf) return "it is a fork";
  if (state.steers.length > 0) return "it was steered";
  return isRedacted(state, redaction) ? "it ran under policies" : undefined;
}

function outcomeOf(state: RunState, call: string, isTask: boolean | undefined): SandboxOutcome | undefined {
  if (!isTask) {
    const stored = state.calls.get(call)?.result;
    return stored && { type: "result", value: undefined, stored };
  }
  const { status, value, error } = state.tasks.ended.get(call) ?? {};
  const given = codec.decode(value);
  if (status === "succeeded") return { type: "result", value: given };
  if (status !== "failed" || !error) return undefined;
  return { type: "error", error: given ? Object.assign(new Error(error.message), given) : errorFrom(error) };
}
