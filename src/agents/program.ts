import { isRedacted, type Program, type RunState, takesTurns, versionedName } from "../../actors/index.ts";
import { TroupeError } from "../../machines/error.ts";
import { codec } from "../base/codec.ts";
import type { Runnable } from "../base/runnable.ts";
import type { Settings } from "../base/settings.ts";
import { describeIssues } from "../base/validate.ts";
import { contextMiddleware } from "../features/context/steps.ts";
import { INTENT_KEY } from "../features/planning/intent.ts";
import { checkPlan, forSubTask } from "../features/planning/run-plan.ts";
import { redaction } from "../features/safety/redaction.ts";
import { STEP_CALL_PREFIX } from "../pipeline/custom.ts";
import { type InitialState, type RunInfo, stepOptionsOf } from "../pipeline/state.ts";
import { writeTheRest } from "../pipeline/stream.ts";
import { checkAnswer } from "../tools/answers.ts";
import { lenient } from "../tools/schema.ts";
import { checkInput, checkKind, checkParts, checkValues } from "./can-continue.ts";
import { type ToolChecks, withRunTools } from "./run-tools.ts";
import type { AgentServices, AgentState } from "./steps.ts";

const NO_DEPENDENCIES = Object.freeze({});
const NONE: readonly never[] = Object.freeze([]);
/** What a sub-task leaves to the run that has the whole request. */
const LEFT_TO_PARENT = { answers: undefined, cache: undefined };
const ONLY_ANSWERING = { planner: undefined, memory: undefined, cache: undefined };

/** An agent, in the terms in which the actors run it. */
export function agentProgram(
  agent: AgentState["agent"],
  settings: Settings,
  services: AgentServices,
): Program<AgentState> {
  const checks = checksOf(agent);
  const program: Program<AgentState> = {
    name: agent.name,
    steps: agent.steps,
    retry: agent.retry,
    timeoutMs: agent.timeoutMs,
    budget: agent.budget,
    accept: (input) => acceptanceOf(agent, input),
    guarded: agent.policies !== undefined,
    finish({ output: masked, options, middleware }, context) {
      const output = middleware.reveal ? middleware.reveal(masked) : masked;
      if (!options.quiet) writeTheRest(output, context);
      return output;
    },
    begin(run) {
      const { subTask: task, answerOnly } = stepOptionsOf(run.created);
      const subTask = run.created.parent && task;
      const whole = answerOnly ? { ...agent, ...ONLY_ANSWERING } : agent;
      const acting = subTask ? { ...forSubTask(agent), ...LEFT_TO_PARENT } : whole;
      return {
        earlierTurns: NONE,
        answerKey: undefined,
        steersRead: undefined,
        takesTurns: takesTurns(run.created),
        isUnderPolicies: isRedacted(run, redaction),
        guard: undefined,
        session: undefined,
        summary: undefined,
        history: NONE,
        model: undefined,
        intent: undefined,
        tools: NONE,
        permits: answerOnly ? () => false : subTask && (({ name }) => subTask.tools.includes(name)),
        offer: undefined,
        profile: undefined,
        recalled: NONE,
        passages: NONE,
        messages: NONE,
        fit: undefined,
        output: undefined,
        // Not first: V8 would make a new hidden class, in every run, for each field that follows.
        ...beginning(acting, settings, services, run, isGuarded(acting)),
        services,
      };
    },
    check(run, answers) {
      checkKind(run, "agent");
      if (!agent.runTools) checks.check(run, answers);
      checkValues(run);
      checkInput(run, agent);
    },
    checkAnswer: checks.checkAnswer,
  };
  return agent.runTools ? { ...program, ...withRunTools(program.begin, checksOf) } : program;
}

/** The checks that go by an agent's tools. */
function checksOf(agent: AgentState["agent"]): ToolChecks {
  return {
    check(run, answers) {
      checkParts(run, agent, answers);
      if (run.records.has(INTENT_KEY) || stepOptionsOf(run.created).subTask) checkPlan(run, agent);
    },
    checkAnswer: ({ question, call, fromChild }, answer) =>
      checkAnswer(
        question,
        codec.decode(answer),
        fromChild || call.startsWith(STEP_CALL_PREFIX) ? undefined : agent.toolbox.all.get(question.tool),
      ),
  };
}

/** Whether something may yet rewrite or refuse the answer, so that no text can be shown as a model wrote it. */
function isGuarded({ hooks, policies }: AgentState["agent"]): boolean {
  return hooks?.post !== undefined || Boolean(policies?.output.length);
}

/** The versioned name under which a definition and its program are registered. */
export function keyOf({ name, version }: Pick<Runnable, "name" | "version">): string {
  return versionedName({ agent: name, version });
}

type Definition = Pick<Runnable, "name" | "inputSchema">;

export function acceptanceOf({ name, inputSchema }: Definition, input: unknown): ReturnType<Program["accept"]> {
  if (!inputSchema) return undefined;
  const { data, error } = lenient(inputSchema).safeParse(input);
  const message = error && `The input does not suit "${name}": ${describeIssues(error.issues)}.`;
  if (message) return { refusal: { code: "INVALID_INPUT", message } };
  const isKept = (field: string): boolean => Object.hasOwn(data as object, field);
  return inputSchema.def.type === "object" ? { fields: Object.keys(input as object).filter(isKept) } : undefined;
}

export function beginning<Kind extends Definition>(
  agent: Kind,
  settings: Settings,
  services: AgentServices,
  { id, created }: RunState,
  guarded = false,
): InitialState<Kind> {
  const input = codec.decode(created.input);
  const options = stepOptionsOf(created);
  if (options.answerOnly && !("toolbox" in agent))
    throw new TroupeError("INVALID_OPTION", `"${agent.name}" is not an agent, so it cannot be run with answerOnly.`);
  return {
    agent,
    settings,
    services,
    options,
    withholdsText: guarded || options.quiet === true,
    middleware: contextMiddleware,
    runId: id,
    input: agent.inputSchema ? lenient(agent.inputSchema).parse(input) : input,
    tenantId: created.tenantId,
    userId: created.userId,
    sessionId: created.sessionId,
    scopes: created.scopes?.slice() ?? NONE,
    metadata: (codec.decode(created.metadata) ?? {}) as RunInfo["metadata"],
    dependencies: NO_DEPENDENCIES,
  };
}
