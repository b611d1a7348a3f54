import { z } from "zod";
import { USAGE_FIELDS, type UsageField } from "../../../actors/index.ts";
import { RUN_STATUSES } from "../../../machines/run.ts";
import { OUTCOMES, VERDICTS } from "../../runtime/queries/decisions.ts";
import { isoTime } from "../../runtime/queries/options.ts";
import { type Route, route } from "./http/route.ts";
import { runShape } from "./openapi.ts";

const text = z.string().optional();
const flag = z
  .enum(["true", "false"])
  .transform((word) => word === "true")
  .optional();
const whose = { tenantId: text, userId: text };
const period = { since: isoTime.optional(), until: isoTime.optional() };
const page = { limit: z.coerce.number().optional(), cursor: text };

export const QUERY_ROUTES: readonly Route[] = [
  route(
    "GET /v1/runs",
    "Lists runs, newest first unless `order` says otherwise. Filters combine.",
    z.strictObject({
      ...whose,
      ...period,
      ...page,
      status: z.enum(RUN_STATUSES).optional(),
      agent: text,
      sessionId: text,
      roots: flag.describe("Leaves children out."),
      forkOf: text.describe("Only the forks of the run with this id."),
      waiting: flag.describe("Only the roots that need a person."),
      text: text.describe("Words of the input, output, user or id, in any case."),
      order: z.enum(["newest", "oldest"]).optional(),
    }),
    ({ access, input }) => access.list(input),
    z.object({ runs: z.array(runShape), cursor: text }),
  ),
  route(
    "GET /v1/runs/:id/decisions",
    "Lists what a run has asked of people, who answered what, and what came of it.",
    z.strictObject({}),
    ({ access, params }) => access.decisions(params.id),
    z.object({
      status: z.enum(RUN_STATUSES),
      error: z.object({ code: z.string(), message: text }).optional(),
      decisions: z.array(
        z.looseObject({
          id: z.string(),
          tool: z.string(),
          verdict: z.enum(VERDICTS).optional(),
          by: text,
          at: z.iso.datetime().optional(),
          outcome: z.enum(OUTCOMES).optional(),
        }),
      ),
    }),
  ),
  route(
    "GET /v1/usage",
    "Sums the tokens and cost of model calls.",
    z.strictObject({
      ...whose,
      ...period,
      by: text.describe(`Any of ${USAGE_FIELDS.join(", ")}, with commas between.`),
    }),
    async ({ access, input: { by, ...query } }) => ({
      usage: await access.usage({ ...query, by: by ? (by.split(",") as UsageField[]) : [] }),
    }),
    z.object({
      usage: z.array(
        z.object({
          ...Object.fromEntries(USAGE_FIELDS.map((field) => [field, text])),
          inputTokens: z.number(),
          outputTokens: z.number(),
          costUsd: z.number().optional(),
        }),
      ),
    }),
  ),
  route(
    "GET /v1/sessions",
    "Lists a user's sessions, last used first.",
    z.strictObject({ ...whose, ...page }),
    ({ access, input }) => access.sessions(input),
    z.object({
      sessions: z.array(z.object({ sessionId: z.string(), title: z.string(), updatedAt: z.iso.datetime() })),
      cursor: text,
    }),
  ),
];
