import { z } from "zod";
import type { Budget, Pending, Run, Source } from "../../../actors/index.ts";
import * as shapes from "../../base/shapes.ts";
import { identifier, runId } from "../../base/shapes.ts";
import { type Attachment, attachmentSchema } from "../../models/attachment.ts";
import { modelNameSchema } from "../../models/providers/resolve.ts";
import type { Answer } from "../../tools/answers.ts";
import { traceparentSchema } from "../telemetry/traceparent.ts";

/** Something said before the input, in a conversation that the caller keeps. */
export interface EarlierMessage {
  readonly role: "user" | "assistant";
  readonly content: string;
  /** Only a user's are read. */
  readonly attachments?: readonly Attachment[];
}

export const earlierMessageSchema = z.strictObject({
  role: z.enum(["user", "assistant"]),
  content: z.string(),
  attachments: z.array(attachmentSchema).optional(),
});

/** Gives the answer to one pending item, or nothing to leave it open. It is asked once for each. */
export type OnPending = (pending: Pending, run: Run) => Answer | undefined | Promise<Answer | undefined>;

export interface RunOptions {
  /** The same id with the same agent, tenant, user, input and attachments joins that run. Otherwise: ID_CONFLICT. */
  readonly id?: string;
  /** The customer whose run it is. Users, sessions and all else that is stored are kept apart by tenant. */
  readonly tenantId?: string;
  readonly userId?: string;
  /** Makes the run a turn of this user's session of that name. Without it, a run has no history. */
  readonly sessionId?: string;
  /** What to do if the session is in another turn: wait for it (the default), be REJECTED, or cancel it. */
  readonly whenBusy?: "queue" | "reject" | "interrupt";
  /** The id of a turn of that session which this one answers again. Later turns do not see it, and what it did stays. */
  readonly replaces?: string;
  /** What the run's tools may do. None by default. */
  readonly scopes?: readonly string[];
  /** Higher starts first. 0 by default. */
  readonly priority?: number;
  /** It does not start before then. Meanwhile it is only in the store, and has no place in the queue or its session. */
  readonly startAt?: Date;
  /** If no worker has started the run by then, it ends as TIMEOUT. */
  readonly deadline?: Date;
  /** The most time that the run may spend RUNNING before it fails with RUN_TIMEOUT. Time paused does not count. */
  readonly timeoutMs?: number;
  /** Leaves the text so far in the `output` of a run that times out. */
  readonly partialOnTimeout?: boolean;
  /** A `provider/name` string, in place of the agent's model. */
  readonly model?: string;
  /** Each limit replaces the agent's of the same name. */
  readonly budget?: Budget;
  /** Answers the run's pauses in this process. */
  readonly onPending?: OnPending;
  /** Images and files for the model to read with the input. */
  readonly attachments?: readonly Attachment[];
  /** What was said before the input. It passes the input policies, as the input does. */
  readonly history?: readonly EarlierMessage[];
  /** An agent answers with no tools, sub-agents, plan, cache or long-term memory. Any other run fails. */
  readonly answerOnly?: boolean;
  readonly metadata?: Readonly<Record<string, unknown>>;
  /** Aborting it cancels the run, until the run first ends or pauses. */
  readonly signal?: AbortSignal;
  /** The W3C trace context that the run's spans go under. By default, the caller's active span. */
  readonly traceparent?: string;
  /** The way by which the request came in. `"library"` by default. */
  readonly source?: Exclude<Source, "parent">;
}

export const runOptionsSchema = z.strictObject({
  id: runId.optional(),
  tenantId: identifier.optional(),
  userId: identifier.optional(),
  sessionId: identifier.optional(),
  whenBusy: z.enum(["queue", "reject", "interrupt"]).optional(),
  replaces: runId.optional(),
  scopes: z.array(z.string()).optional(),
  priority: z.number().optional(),
  startAt: z.date().optional(),
  deadline: z.date().optional(),
  timeoutMs: shapes.durationMs.optional(),
  partialOnTimeout: z.boolean().optional(),
  model: modelNameSchema.optional(),
  budget: shapes.budget.optional(),
  onPending: shapes.fn.transform((fn) => fn as OnPending).optional(),
  attachments: z.array(attachmentSchema).optional(),
  history: z.array(earlierMessageSchema).optional(),
  answerOnly: z.boolean().optional(),
  metadata: z.record(z.string(), z.unknown()).optional(),
  signal: shapes.having<AbortSignal>("aborted", "must be an AbortSignal").optional(),
  traceparent: traceparentSchema.optional(),
  source: z.enum(["library", "cli", "schedule", "nats", "http", "mcp"]).optional(),
});

export interface ForkOptions
  extends Pick<
    RunOptions,
    "id" | "timeoutMs" | "model" | "budget" | "signal" | "onPending" | "source" | "traceparent"
  > {
  /** The id of the last event of the old run whose work the fork keeps. By default it keeps all. */
  readonly at?: number;
  /** Allows a fork that may do again what the old run did after that point. */
  readonly repeatEffects?: boolean;
  /** A message for the model to read before it goes on. */
  readonly steer?: string;
  /** With `false`, it gives the new run as soon as that is stored. */
  readonly wait?: boolean;
}

export const forkOptionsSchema = runOptionsSchema
  .pick({
    id: true,
    timeoutMs: true,
    model: true,
    budget: true,
    signal: true,
    onPending: true,
    source: true,
    traceparent: true,
  })
  .extend({
    at: z.int().nonnegative().optional(),
    repeatEffects: z.boolean().optional(),
    steer: z.string().min(1).optional(),
    wait: z.boolean().optional(),
  });

export type RerunOptions = Pick<ForkOptions, "id" | "repeatEffects" | "signal" | "onPending" | "source" | "wait">;

export const rerunOptionsSchema = forkOptionsSchema.pick({
  id: true,
  repeatEffects: true,
  signal: true,
  onPending: true,
  source: true,
  wait: true,
});

export interface ResumeOptions {
  /** Who answered. The journal keeps it, and `tool.answered` tells it. */
  readonly by?: string;
  /** With `false`, it gives the run as soon as the answers are stored. */
  readonly wait?: boolean;
}

export const resumeOptionsSchema = z.strictObject({ by: identifier.optional(), wait: z.boolean().optional() });

export interface WaitOptions {
  /** Waits through pauses. */
  readonly until?: "ended";
}

export const waitOptionsSchema = z.strictObject({ until: z.literal("ended").optional() });

/** Each answer is checked against its question later. */
export const answersSchema = z.record(z.string(), z.unknown());

export const steeringSchema = z.string().min(1);

export interface SteerOptions {
  /** A message with the key of an earlier one to the same run is dropped, so it is safe to send again. */
  readonly key?: string;
}

export const steerOptionsSchema = z.strictObject({ key: identifier.optional() });

export const eventOptionsSchema = z.strictObject({ after: z.coerce.number().int().nonnegative().optional() });
