import { z } from "zod";
import * as shapes from "../../base/shapes.ts";
import { identifier, label, runId } from "../../base/shapes.ts";
import { attachmentSchema } from "../../models/attachment.ts";
import {
  answersSchema,
  earlierMessageSchema,
  forkOptionsSchema,
  runOptionsSchema,
  steeringSchema,
  waitOptionsSchema,
} from "../../runtime/executor/run-options.ts";

/** Options that mean something only in the caller's own process, or that the server decides. */
const LOCAL = { onPending: true, signal: true, source: true } as const;

/** Replies with `{ id, working: true }` if the run has not settled by then. Without it, there is no limit. */
const waitMs = shapes.durationMs.or(z.literal(0)).optional();

const date = z.union([z.date(), z.iso.datetime({ offset: true }).transform((text) => new Date(text))]);

const bytes = z.union([z.instanceof(Uint8Array), z.base64().transform((text) => Buffer.from(text, "base64"))]);

/** With its bytes as they are, or in base64. */
export const attachment = z
  .looseObject({ data: bytes.optional() })
  .transform((fields): unknown => fields)
  .pipe(attachmentSchema);

/** What a caller says of the run on whose behalf it calls. None of it can be checked, so none of it grants anything. */
const parent = z.strictObject({
  id: identifier,
  key: z.string(),
  root: identifier,
  firstRoot: identifier.optional(),
  path: z.array(shapes.name).min(1),
});

export type RemoteParent = z.output<typeof parent>;

/** What is left of a parent's budget is below zero once a call has overshot. */
const budget = z.strictObject({ tokens: z.number(), costUsd: z.number(), modelCalls: z.number() }).partial().optional();

const part = z.union([
  z.strictObject({ type: z.literal("text"), text: z.string() }),
  z
    .looseObject({ type: z.literal("attachment") })
    .transform(({ type: _, ...fields }): unknown => fields)
    .pipe(attachment)
    .transform((fields) => ({ type: "attachment" as const, ...fields })),
]);

/** There is no system message among them: instructions are the agent's own. */
const message = z.discriminatedUnion("role", [
  z.object({ role: z.literal("user"), content: z.union([z.string(), z.array(part)]) }),
  z.object({
    role: z.literal("assistant"),
    content: z.string(),
    toolCalls: z.array(z.object({ id: z.string(), name: z.string(), arguments: z.string() })).optional(),
    reasoning: z.string().optional(),
    opaque: z.object({ provider: z.string(), data: z.unknown(), toolChars: z.number().optional() }).optional(),
  }),
  z.object({
    role: z.literal("tool"),
    toolCallId: z.string(),
    name: z.string(),
    content: z.string(),
    isError: z.boolean().optional(),
    attachments: z.array(attachment).optional(),
  }),
]);

const run = runOptionsSchema.omit({ ...LOCAL, history: true, replaces: true }).extend({
  input: z.unknown().refine((input) => input !== undefined, "is required"),
  startAt: date.optional(),
  deadline: date.optional(),
  attachments: z.array(attachment).optional(),
  budget,
  waitMs,
  /** Replies with the run's events in place of the run. */
  stream: z.boolean().optional(),
  /** Its text is to be read as it is written. */
  watched: z.boolean().optional(),
  parent: parent.optional(),
  retries: z.int().nonnegative().optional(),
  retryDelayMs: shapes.waitMs.optional(),
  maxRetryDelayMs: shapes.waitMs.optional(),
  /** Its text is not to be shown. */
  quiet: z.boolean().optional(),
});

/** Every request that a caller outside the process can make. Each may be made again, and then joins the first. */
export const REQUESTS = {
  run,
  /** Apart from `run`, because the model reads the conversation in place of the input that the agent has checked. */
  handoff: run.extend({
    conversation: z.array(message),
    history: z.array(earlierMessageSchema.extend({ attachments: z.array(attachment).optional() })).optional(),
  }),
  wait: waitOptionsSchema.extend({ id: runId, waitMs }),
  get: z.strictObject({ id: runId }),
  resume: z.strictObject({
    id: runId,
    answers: answersSchema.default({}),
    by: identifier.optional(),
    parent: parent.optional(),
    waitMs,
  }),
  cancel: z.strictObject({ id: runId, parent: parent.optional(), gently: z.boolean().default(false), waitMs }),
  steer: z.strictObject({ id: runId, text: steeringSchema, key: identifier.optional() }),
  signal: z.strictObject({ id: runId, name: label, data: z.unknown().optional(), key: identifier.optional() }),
  fork: forkOptionsSchema
    .omit({ ...LOCAL, wait: true })
    .extend({ origin: runId, scopes: runOptionsSchema.shape.scopes, budget, parent: parent.optional(), waitMs }),
  events: z
    .strictObject({
      id: runId,
      after: z.int().nonnegative().optional(),
      /** Reads through pauses, and waits for a run that does not exist yet. */
      follow: z.boolean().optional(),
      waitMs,
    })
    .refine(({ follow, after }) => !follow || after === undefined, "takes `follow` or `after`, not both"),
};

export type Operation = keyof typeof REQUESTS;

export type GatewayRequest<Name extends Operation> = z.output<(typeof REQUESTS)[Name]>;

export const OPERATIONS = Object.keys(REQUESTS) as Operation[];
