import { z } from "zod";
import { USAGE_FIELDS, type UsageField } from "../../../actors/index.ts";
import { RUN_STATUSES, type RunStatus } from "../../../machines/run.ts";
import * as shapes from "../../base/shapes.ts";

/** From `since`, up to but not including `until`. A text is in ISO form, and a day alone begins at midnight UTC. */
export interface Period {
  readonly since?: Date | string | number;
  readonly until?: Date | string | number;
}

export interface PageOptions {
  /** 100 by default, and 1,000 at most: a larger one gives a page of 1,000 and a cursor. */
  readonly limit?: number;
  /** From the page before. */
  readonly cursor?: string;
}

/** Filters combine. The period is that in which a run was created. */
export interface ListOptions extends Period, PageOptions {
  readonly status?: RunStatus;
  readonly agent?: string;
  /** `null` for the runs of no tenant. */
  readonly tenantId?: string | null;
  readonly userId?: string;
  readonly sessionId?: string;
  /** Leaves children out. */
  readonly roots?: boolean;
  /** Only the forks of the run with this id. */
  readonly forkOf?: string;
  /** Only the roots that need a person. */
  readonly waiting?: boolean;
  /** Each of its words must be a word of the run's input, output, user or id, in any case. */
  readonly text?: string;
  /** `newest` by default. */
  readonly order?: "newest" | "oldest";
}

/** The period is that in which a call was made. */
export interface UsageOptions<Field extends UsageField = UsageField> extends Period {
  /** With none, there is one row of totals. */
  readonly by?: readonly Field[];
  /** `null` for the calls of no tenant. */
  readonly tenantId?: string | null;
  readonly userId?: string;
}

/** Whose sessions. As in a session's key, one that is left out means those of no user, or of no tenant. */
export interface SessionListOptions extends PageOptions {
  readonly tenantId?: string | undefined;
  readonly userId?: string | undefined;
}

const MAX_TEXT_CHARS = 1000;

export const isoTime = z.union([z.iso.date(), z.iso.datetime({ offset: true })], {
  error: "must be a day or a time in ISO form, such as 2030-01-31 or 2030-01-31T09:00:00Z",
});

const time = z
  .union([z.date(), z.int().min(0).max(8.64e15), isoTime], {
    error: "must be a Date, milliseconds, or text such as 2030-01-31 or 2030-01-31T09:00:00Z",
  })
  .transform((given) => new Date(given).getTime());

const shared = {
  tenantId: shapes.identifier.nullish(),
  userId: z.string().optional(),
  since: time.optional(),
  until: time.optional(),
};

export const listOptionsSchema = z.strictObject({
  ...shared,
  status: z.enum(RUN_STATUSES).optional(),
  agent: z.string().optional(),
  sessionId: z.string().optional(),
  roots: z.boolean().optional(),
  forkOf: z.string().optional(),
  waiting: z.boolean().optional(),
  text: z.string().max(MAX_TEXT_CHARS).optional(),
  order: z.enum(["newest", "oldest"]).optional(),
  ...shapes.page.shape,
});

export const usageOptionsSchema = z.strictObject({
  ...shared,
  by: z
    .array(z.enum(USAGE_FIELDS))
    .transform((fields) => [...new Set(fields)])
    .default([]),
});

export const sessionListSchema = shapes.page.extend({
  tenantId: shapes.identifier.optional(),
  userId: shapes.identifier.optional(),
});
