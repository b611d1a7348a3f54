import { z } from "zod";
import {
  fingerprintOf,
  type RecordKey,
  type RunContext,
  recorded,
  type StepDefinition,
  WAITING,
  type Waiting,
} from "../../actors/index.ts";
import { TroupeError } from "../../machines/error.ts";
import { codec } from "../base/codec.ts";
import * as shapes from "../base/shapes.ts";
import type { Message, Model, ToolSpec } from "../models/model.ts";
import type { Approval } from "../tools/answers.ts";
import type { AgentStep, PipelineState, RunInfo } from "./state.ts";

export interface StepContext {
  /** Aborts when the run stops. */
  readonly signal: AbortSignal;
  /**
   * Asks a person to approve `args`, and gives their answer. Until there is one it gives WAITING, which the step
   * must return: the run then pauses, and the step is run again from its start when the run resumes.
   */
  requestApproval(args?: unknown): Approval | Waiting;
}

/** What a user's step is shown of a run's state. */
export interface StepState extends RunInfo {
  readonly model: Model | undefined;
  /** What the run is meant to do, in words, if a step has worked that out. */
  readonly intent: string | undefined;
  /** The tools that the model is offered at first. */
  readonly tools: readonly ToolSpec[];
  /** The prompt, and after `execute` the whole conversation. */
  readonly messages: readonly Message[];
  readonly output: unknown;
  readonly profile?: string | undefined;
  readonly learnings?: readonly string[] | undefined;
  readonly recalled: readonly string[];
  readonly passages: readonly { readonly source: string; readonly text: string }[];
  readonly summary: { readonly before: number; readonly summary: unknown } | undefined;
  readonly history: readonly { readonly messages: readonly Message[] }[];
  readonly isCacheHit?: boolean;
}

/** Every other field of a state. The type makes whoever adds one list it. */
export type InternalFields<State> = Readonly<Record<Exclude<keyof State, keyof StepState>, true>>;

/** A user's step may add fields of its own to the state, for later steps to read. */
export type CustomStep = StepDefinition<StepState & Readonly<Record<string, unknown>>, StepContext>;

export type StepEdit =
  | { readonly before: string; readonly step: CustomStep }
  | { readonly after: string; readonly step: CustomStep }
  | { readonly replace: string; readonly step: CustomStep }
  | { readonly remove: string };

const step = z.strictObject({
  name: shapes.name,
  derived: z.boolean().optional(),
  always: z.boolean().optional(),
  applies: shapes.fn.optional(),
  run: shapes.fn,
});

export const stepEditSchema = z.union(
  [
    z.strictObject({ before: z.string(), step }),
    z.strictObject({ after: z.string(), step }),
    z.strictObject({ replace: z.string(), step }),
    z.strictObject({ remove: z.string() }),
  ],
  "must be { before | after | replace: name, step: { name, run } } or { remove: name }",
);

export function applyEdits<State extends PipelineState>(
  builtIn: readonly AgentStep<State>[],
  edits: readonly StepEdit[],
  internal: InternalFields<State>,
  what: string,
): AgentStep<State>[] {
  const steps = [...builtIn];
  for (const edit of edits) {
    const target =
      "before" in edit ? edit.before : "after" in edit ? edit.after : "replace" in edit ? edit.replace : edit.remove;
    const index = steps.findIndex(({ name }) => name === target);
    if (index < 0) {
      throw new TroupeError(
        "INVALID_DEFINITION",
        `${what} has no step "${target}". It has ${steps.map(({ name }) => name).join(", ")}.`,
      );
    }
    if ("replace" in edit || "remove" in edit) steps.splice(index, 1);
    if (!("step" in edit)) continue;
    if (steps.some(({ name }) => name === edit.step.name)) {
      throw new TroupeError("INVALID_DEFINITION", `${what} has two steps named "${edit.step.name}".`);
    }
    steps.splice("after" in edit ? index + 1 : index, 0, confined(edit.step, internal) as AgentStep<State>);
  }
  return steps;
}

/** The place in a run of the approval that a step asks for. */
export const STEP_CALL_PREFIX = "step:";

/** Under this, the state keeps a user's field that has the name of an internal one, so that neither sees the other. */
const OWN_PREFIX = "own:";

/** The record of what a step's result took the place of. A replay may reuse the result only while that is the same. */
export function overwrittenKey(step: string): RecordKey<string> {
  return `overwritten:${step}`;
}

export function digestOfOverwritten(state: StepState, result: object | undefined): string | undefined {
  const fields = (["input", "messages", "output"] as const).filter((field) => result && field in result);
  return fields.length > 0 ? fingerprintOf(fields.map((field) => state[field])) : undefined;
}

/** A user's step gets a state and a context of its own, with no way to the journal or the runtime. */
function confined(custom: CustomStep, internal: object): AgentStep {
  const isInternal = (name: string): boolean => Object.hasOwn(internal, name);
  const viewOf = (state: PipelineState): Parameters<CustomStep["run"]>[0] => {
    const fields = Object.entries(state).filter(([name]) => !isInternal(name));
    const named = fields.map(([name, value]) => {
      const own = name.slice(OWN_PREFIX.length);
      return [name.startsWith(OWN_PREFIX) && isInternal(own) ? own : name, value];
    });
    return Object.fromEntries(named);
  };
  const call = STEP_CALL_PREFIX + custom.name;
  const contextFor = (context: RunContext): StepContext => ({
    get signal() {
      return context.signal;
    },
    requestApproval(args = {}) {
      const stored = codec.encode(args, `What step "${custom.name}" wants approved`);
      return context.ask(call, {
        id: `${call}:approval`,
        kind: "approval",
        tool: custom.name,
        args: stored,
      }) as Approval;
    },
  });
  return {
    ...(custom as unknown as AgentStep),
    applies: (state) => custom.applies?.(viewOf(state)) !== false,
    async run(state, context) {
      // Only a derived step is known to be safe to run again.
      const result = await (context.sandbox && !custom.derived
        ? (context.sandbox.step(context, custom.name, viewOf(state)) as ReturnType<CustomStep["run"]>)
        : custom.run(viewOf(state), contextFor(context)));
      // An approval that is still open holds the run, whatever the step returns.
      if (context.run.calls.get(call)?.stage.name === "waiting") return WAITING;
      if (result === WAITING) throw new Error("It returned WAITING with no open request for approval.");
      if (result !== undefined && typeof result !== "object") throw new Error("It must return an object or nothing.");
      const overwritten = custom.derived ? undefined : digestOfOverwritten(viewOf(state), result);
      if (overwritten) context.add(recorded(overwrittenKey(custom.name), overwritten));
      if (!result || !Object.keys(result).some(isInternal)) return result;
      return Object.fromEntries(
        Object.entries(result).map(([name, value]) => [isInternal(name) ? OWN_PREFIX + name : name, value]),
      );
    },
  };
}
