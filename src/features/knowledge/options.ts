import { z } from "zod";
import { TroupeError } from "../../../machines/error.ts";
import * as shapes from "../../base/shapes.ts";
import type { SourcedPassage } from "../../models/sources.ts";
import type { PipelineState } from "../../pipeline/state.ts";
import { type Embedder, embedderSchema } from "../../search/embedder.ts";
import type { SafetyState } from "../safety/guard.ts";

/** A knowledge base in the runtime's store. All agents and users that name it share it. */
export interface BaseOptions {
  readonly name: string;
  /** Each tenant has documents of its own under this name, and a run sees only its tenant's. */
  readonly perTenant?: boolean | undefined;
  /** Makes search go by meaning as well as by words. */
  readonly embedder?: Embedder | undefined;
  /** How many passages a run gets from it. Default: 6. */
  readonly limit?: number | undefined;
}

export interface RetrievalContext {
  readonly tenantId: string | undefined;
  readonly userId: string | undefined;
  readonly scopes: readonly string[];
  readonly dependencies: Readonly<Record<string, unknown>>;
  readonly signal: AbortSignal;
}

/**
 * Gives passages, best first. It is called for each of a turn's queries, and each search by the model. Its result is
 * journaled, so a call is repeated only if the run was cut off before that.
 */
export type Retriever = (
  query: string,
  context: RetrievalContext,
) => readonly SourcedPassage[] | Promise<readonly SourcedPassage[]>;

export type KnowledgeOption = string | BaseOptions | Retriever | readonly (string | BaseOptions | Retriever)[];

/** An agent's `knowledge`, as a list. */
export type Knowledge = readonly (BaseOptions | Retriever)[];

export const DEFAULT_PASSAGES = 6;

export const limitSchema = shapes.count.max(1000);

export const baseSchema = z.strictObject({
  name: shapes.name,
  perTenant: z.boolean().optional(),
  embedder: embedderSchema.optional(),
  limit: limitSchema.optional(),
});

const one = z.union(
  [shapes.name, baseSchema, shapes.fn],
  "must be a name, { name, perTenant, embedder, limit } or a function",
);

export const knowledgeSchema = z.union(
  [one, z.array(one)],
  "must be a name, { name, perTenant, embedder, limit }, a function, or a list of those",
);

export function knowledgeFor(option: KnowledgeOption | undefined): Knowledge {
  return [option ?? []].flat().map((each) => (typeof each === "string" ? { name: each } : each));
}

export function basesOf(agents: readonly { knowledge?: Knowledge }[]): BaseOptions[] {
  return agents.flatMap(({ knowledge = [] }) => knowledge.filter((each) => typeof each !== "function"));
}

/** The base of this name as agents have it: with their embedder, if one of them gives it one. */
export function baseNamed(name: string, bases: readonly BaseOptions[]): BaseOptions {
  const namesakes = bases.filter((base) => base.name === name);
  return namesakes.find(({ embedder }) => embedder) ?? namesakes[0] ?? { name };
}

/** A tenant's own part of a base. It throws if agents only share the base, since no run would read that part. */
export function keptPerTenant(base: BaseOptions, bases: readonly BaseOptions[]): BaseOptions {
  const namesakes = bases.filter(({ name }) => name === base?.name);
  if (namesakes.length === 0 || namesakes.some(({ perTenant }) => perTenant)) return { ...base, perTenant: true };
  const message = `All tenants share the knowledge base "${base.name}". Give it \`perTenant: true\`, or name no tenant.`;
  throw new TroupeError("INVALID_OPTION", message);
}

export type KnowledgeState = SafetyState &
  PipelineState<{ readonly knowledge: Knowledge }> & {
    readonly passages: readonly SourcedPassage[];
  };
