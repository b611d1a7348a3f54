import { z } from "zod";
import * as shapes from "../../base/shapes.ts";
import { withoutUndefined } from "../../base/validate.ts";
import type { Model } from "../../models/model.ts";
import { type ModelChoice, modelSchema, resolveOptionalModel } from "../../models/providers/resolve.ts";
import type { PipelineState } from "../../pipeline/state.ts";

export type CheckName = "urls" | "numbers" | "code" | "claims";

export interface ReasonOptions {
  /** The model that reasons. The run's own, by default. */
  readonly model?: ModelChoice;
  /** `"steps"`, the default, asks any model for a list of steps. `"thinking"` takes a reasoning model's own thinking. */
  readonly mode?: "steps" | "thinking";
  /** The most reasoning that is passed on. 8,000 by default: it is paid for again in each request of the run. */
  readonly maxChars?: number;
}

export interface ReflectOptions {
  /** The evaluator. The run's own model, by default, which is also the one that revises. */
  readonly model?: ModelChoice;
  /** What each of the four scores must reach, from 0 to 1. 0.7 by default. */
  readonly threshold?: number;
  /** 2 by default: each costs two more model calls. With 0 the answer is only scored. */
  readonly maxRevisions?: number;
}

export interface VerifyOptions {
  /** The model that checks claims and edits a structured answer. The run's own, by default. */
  readonly model?: ModelChoice;
  /** All four by default. Only `claims` asks a model. */
  readonly checks?: readonly CheckName[];
  /** What the editor does with a sentence or code block that is unsupported. `"mark"` by default. */
  readonly action?: "mark" | "remove";
  /** The most findings that the run lists, 50 by default. The editor sees to all of them. */
  readonly maxFindings?: number;
}

export interface AnswerOptions {
  /** Has a model think the request through before the main call. */
  readonly reason?: boolean | ReasonOptions;
  /** Has an evaluator score the answer, which is revised if it falls short. */
  readonly reflect?: boolean | ReflectOptions;
  /** Checks the answer's URLs, numbers, code and claims against the run's own evidence. */
  readonly verify?: boolean | VerifyOptions;
}

export type WithDefaults<Options> = Required<Omit<Options, "model">> & { readonly model: Model | undefined };

export interface AnswerConfig {
  readonly reason: WithDefaults<ReasonOptions> | undefined;
  readonly reflect: WithDefaults<ReflectOptions> | undefined;
  readonly verify: WithDefaults<VerifyOptions> | undefined;
}

const CHECKS = ["urls", "numbers", "code", "claims"] as const;

export const answerSchemas = {
  reason: shapes.switchOr(
    { model: modelSchema, mode: z.enum(["steps", "thinking"]), maxChars: shapes.count },
    'model, mode ("steps" or "thinking") and maxChars (a whole number above 0)',
  ),
  reflect: shapes.switchOr(
    { model: modelSchema, threshold: z.number().min(0).max(1), maxRevisions: z.int().nonnegative() },
    "model, threshold (from 0 to 1) and maxRevisions (a whole number)",
  ),
  verify: shapes.switchOr(
    {
      model: modelSchema,
      checks: z.array(z.enum(CHECKS)).min(1),
      action: z.enum(["mark", "remove"]),
      maxFindings: shapes.count,
    },
    `model, checks (one or more of ${CHECKS.join(", ")}), action ("mark" or "remove") and maxFindings (a whole number above 0)`,
  ),
};

export function answersFor({ reason, reflect, verify }: AnswerOptions): AnswerConfig | undefined {
  if (!reason && !reflect && !verify) return undefined;
  return {
    reason: withDefaults<ReasonOptions>(reason, { mode: "steps", maxChars: 8000 }),
    reflect: withDefaults<ReflectOptions>(reflect, { threshold: 0.7, maxRevisions: 2 }),
    verify: withDefaults<VerifyOptions>(verify, { checks: CHECKS, action: "mark", maxFindings: 50 }),
  };
}

function withDefaults<Options extends { readonly model?: ModelChoice }>(
  given: boolean | Options | undefined,
  defaults: Required<Omit<Options, "model">>,
): WithDefaults<Options> | undefined {
  if (!given) return undefined;
  const { model, ...rest } = given === true ? { model: undefined } : given;
  return { ...defaults, ...withoutUndefined(rest), model: resolveOptionalModel(model) };
}

export type AnswerState = PipelineState<{ readonly answers?: AnswerConfig | undefined }>;
