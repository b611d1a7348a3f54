import type { Encoded } from "../../actors/journal/entries.ts";
import type { Program } from "../../actors/run/step.ts";
import { takesTurns } from "../../actors/sessions/sessions.ts";
import { isUnfinished } from "../../actors/state/receipts.ts";
import type { RunState } from "../../actors/state/run-state.ts";
import { isUnderPolicies } from "../../actors/state/withheld.ts";
import { type ErrorInfo, messageOf, TroupeError } from "../../machines/error.ts";
import { codec } from "../codec.ts";
import { stepOptionsOf } from "../creation.ts";
import { checkPlan } from "../planning/check-plan.ts";
import { forSubTask } from "../planning/sub-task.ts";
import type { Runnable } from "../runnable.ts";
import type { Settings } from "../settings.ts";
import { checkAnswer } from "../tools/answers.ts";
import { lenient } from "../tools/schema.ts";
import { searchToolName } from "../tools/search-tool.ts";
import type { ToolServices } from "../tools/services.ts";
import { describeIssues } from "../validate.ts";
import { STEP_CALL_PREFIX } from "./custom.ts";
import type { AgentDefinition, Beginning, PipelineState, RunInfo } from "./state.ts";
import { isGuarded, sayTheRest } from "./voice.ts";

const NO_DEPENDENCIES = Object.freeze({});
const NONE: readonly never[] = Object.freeze([]);

/** An agent, in the terms in which the actors run it. */
export function agentProgram(
  agent: AgentDefinition,
  settings: Settings,
  toolServices: ToolServices,
): Program<PipelineState> {
  return {
    name: agent.name,
    steps: agent.steps,
    retry: agent.retry,
    timeoutMs: agent.timeoutMs,
    budget: agent.budget,
    refuse: (input) => refusalOf(agent, input),
    guarded: agent.policies !== undefined,
    finish({ output: masked, options, guard }, context) {
      const output = guard ? guard.vault.restore(masked) : masked;
      if (!options.quiet) sayTheRest(output, context);
      return output;
    },
    begin(run) {
      const subTask = run.created.parent && stepOptionsOf(run.created).subTask;
      const acting = subTask ? forSubTask(agent) : agent;
      return {
        ...beginning(acting, settings, toolServices, run, isGuarded(acting)),
        answerKey: undefined,
        steersRead: undefined,
        takesTurns: takesTurns(run.created),
        isUnderPolicies: isUnderPolicies(run),
        guard: undefined,
        session: undefined,
        summary: undefined,
        history: NONE,
        model: undefined,
        intent: undefined,
        tools: NONE,
        permits: subTask && (({ name }) => subTask.tools.includes(name)),
        offer: undefined,
        profile: undefined,
        recalled: NONE,
        passages: NONE,
        messages: NONE,
        fit: undefined,
        output: undefined,
      };
    },
    check(run) {
      checkParts(run, agent);
      checkPlan(run, agent);
      checkValues(run);
    },
    checkAnswer: ({ question, call, fromChild }, answer) =>
      checkAnswer(
        question,
        codec.decode(answer),
        fromChild || call.startsWith(STEP_CALL_PREFIX) ? undefined : agent.toolbox.all.get(question.tool),
      ),
  };
}

type Definition = Pick<Runnable, "name" | "inputSchema">;

export function refusalOf({ name, inputSchema }: Definition, input: unknown): ErrorInfo | undefined {
  const issues = inputSchema && lenient(inputSchema).safeParse(input).error?.issues;
  return issues && { code: "INVALID_INPUT", message: `The input does not suit "${name}": ${describeIssues(issues)}.` };
}

export function beginning<Kind extends Definition>(
  agent: Kind,
  settings: Settings,
  toolServices: ToolServices,
  { id, created }: RunState,
  guarded = false,
): Beginning<Kind> {
  const input = codec.decode(created.input);
  const options = stepOptionsOf(created);
  return {
    agent,
    settings,
    toolServices,
    options,
    quiet: guarded || options.quiet === true,
    runId: id,
    input: agent.inputSchema ? lenient(agent.inputSchema).parse(input) : input,
    userId: created.userId,
    sessionId: created.sessionId,
    scopes: created.scopes?.slice() ?? NONE,
    metadata: (codec.decode(created.metadata) ?? {}) as RunInfo["metadata"],
    dependencies: NO_DEPENDENCIES,
  };
}

function checkParts(run: RunState, agent: AgentDefinition): void {
  const gone = (part: string, name: string): string =>
    `Run "${run.id}" is waiting on ${part} "${name}", which agent "${agent.name}" no longer has. ` +
    `Restore the ${part} and resume, or cancel the run.`;
  for (const [id, { tool, result }] of run.calls) {
    if (result || id.startsWith(STEP_CALL_PREFIX) || agent.toolbox.all.has(tool)) continue;
    if (tool === searchToolName(agent.toolbox.all)) continue;
    throw new TroupeError("UNKNOWN_TOOL", gone("tool", tool));
  }
  for (const receipt of run.receipts) {
    if (!isUnfinished(receipt) || agent.steps.some(({ name }) => name === receipt.name)) continue;
    throw new TroupeError("UNKNOWN_STEP", gone("step", receipt.name));
  }
}

/** A value that cannot be read must stop the run before any model or tool is called, not half-way. */
export function checkValues({ id, created, records, questions }: RunState): void {
  const read = (path: string, value: unknown): void => {
    try {
      codec.decode(value as Encoded);
    } catch (cause) {
      const message = `Run "${id}" cannot be continued, because of its ${path}. ${messageOf(cause)} The run is untouched.`;
      throw new TroupeError("UNREADABLE_RUN", message, { cause });
    }
  };
  read("input", created.input);
  read("metadata", created.metadata);
  for (const [key, value] of records) if (key.startsWith("step:")) read(`result of ${key}`, value);
  for (const [key, { answer }] of questions) read(`answer to ${key}`, answer);
}
