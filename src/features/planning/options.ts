import { z } from "zod";
import * as shapes from "../../base/shapes.ts";
import type { Model } from "../../models/model.ts";
import { type ModelChoice, modelSchema, resolveOptionalModel } from "../../models/providers/resolve.ts";
import type { PipelineState } from "../../pipeline/state.ts";
import type { ContextState } from "../context/layers.ts";
import type { SafetyState } from "../safety/guard.ts";

export interface PlanOptions {
  /** The model that plans. The run's own, by default. */
  readonly model?: ModelChoice;
  /** The most sub-tasks that a plan may have. 12 by default: each is a run, which costs model calls. */
  readonly maxTasks?: number;
  /** How often a plan that cannot be used is sent back. 2 by default. */
  readonly maxRepairs?: number;
  /** The most tools, and the most sub-agents, that the planner is shown. 40 by default. */
  readonly maxTools?: number;
  /** The most sub-tasks that may be under way at once. Only the workers limit them, by default. */
  readonly concurrency?: number;
}

export interface Planner extends Omit<PlanOptions, "model"> {
  readonly model: Model | undefined;
  readonly maxTasks: number;
  readonly maxTools: number;
}

export const planSchema = shapes.switchOr(
  {
    model: modelSchema,
    maxTasks: shapes.count,
    maxRepairs: z.int().nonnegative(),
    maxTools: shapes.count,
    concurrency: shapes.count,
  },
  "model, maxTasks, maxRepairs, maxTools and concurrency, whose limits are whole numbers",
);

export function plannerFor(plan: boolean | PlanOptions | undefined): Planner | undefined {
  if (!plan) return undefined;
  const { model, maxTasks = 12, maxTools = 40, ...rest }: PlanOptions = plan === true ? {} : plan;
  return { ...rest, maxTasks, maxTools, model: resolveOptionalModel(model) };
}

export type PlanAgent = SafetyState["agent"] & { readonly planner?: Planner | undefined };

export type PlanState = SafetyState & ContextState & PipelineState<PlanAgent>;
