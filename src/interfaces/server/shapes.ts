// What replies hold, for the OpenAPI document. The objects are open, because features add fields of their own.

import { z } from "zod";
import { RUN_STATUSES } from "../../../machines/run.ts";

const errorInfo = z.object({ code: z.string(), message: z.string() });

const usage = z.looseObject({ inputTokens: z.number(), outputTokens: z.number(), costUsd: z.number().optional() });

const pending = z.looseObject({
  id: z.string().describe("The key of its answer in `answers`."),
  kind: z.enum(["approval", "input", "external", "outcome_unknown"]),
  tool: z.string(),
  args: z.unknown().optional(),
  path: z.array(z.string()).describe("Agent names, from the root down."),
  schema: z.looseObject({}).optional().describe("A JSON Schema for what the answer may carry."),
  reason: z.string().optional(),
  expiresAt: z.iso.datetime().optional(),
});

export const runShape = z.looseObject({
  id: z.string(),
  agent: z.string(),
  status: z.enum(RUN_STATUSES),
  source: z.string(),
  input: z.unknown().optional().describe("Absent where an approver is shown another user's run."),
  output: z.unknown().optional(),
  error: errorInfo.optional(),
  userId: z.string().optional(),
  sessionId: z.string().optional(),
  parentId: z.string().optional(),
  model: z.string().optional(),
  metadata: z.looseObject({}).optional(),
  createdAt: z.iso.datetime(),
  updatedAt: z.iso.datetime(),
  pending: z.array(pending),
  unknownEffects: z.array(z.object({ tool: z.string(), args: z.unknown().optional() })),
  usage: usage.extend({ own: usage }),
  steps: z.array(z.looseObject({ name: z.string(), status: z.string(), durationMs: z.number() })),
  timing: z.object({ modelMs: z.number(), toolMs: z.number(), frameworkMs: z.number() }),
  children: z.array(z.looseObject({ id: z.string(), agent: z.string(), key: z.string() })).optional(),
  tasks: z.array(z.looseObject({ name: z.string(), status: z.string() })).optional(),
});

export const errorShape = z.object({ error: errorInfo });
