import { z } from "zod";
import { RUN_STATUSES } from "../../../machines/run.ts";
import libraries from "../../base/libraries.cts";
import type { Route } from "./http/route.ts";

// What replies hold, for the OpenAPI document. The objects are open, because features add fields of their own.

const errorInfo = z.object({ code: z.string(), message: z.string() });

const usage = z.looseObject({ inputTokens: z.number(), outputTokens: z.number(), costUsd: z.number().optional() });

const pending = z.looseObject({
  id: z.string().describe("The key of its answer in `answers`. A timer or a signal takes none."),
  kind: z.enum(["approval", "input", "external", "outcome_unknown", "timer", "signal"]),
  tool: z.string(),
  args: z.unknown().optional(),
  path: z.array(z.string()).describe("Agent names, from the root down."),
  schema: z.looseObject({}).optional().describe("A JSON Schema for what the answer may carry."),
  reason: z.string().optional(),
  idempotencyKey: z.string().optional().describe("That of a call whose outcome is unknown."),
  startedAt: z.iso.datetime().optional().describe("When that call began."),
  isClientSide: z.literal(true).optional().describe("The run's own user may give this external call's result."),
  expiresAt: z.iso.datetime().optional(),
  wakeAt: z.iso.datetime().optional().describe("When a timer ends, or a `receive` stops waiting."),
});

export const runShape = z.looseObject({
  id: z.string(),
  agent: z.string(),
  status: z.enum(RUN_STATUSES),
  source: z.string(),
  input: z.unknown().optional().describe("Absent where an approver is shown another user's run."),
  output: z.unknown().optional(),
  error: errorInfo.optional(),
  tenantId: z.string().optional(),
  userId: z.string().optional(),
  sessionId: z.string().optional(),
  parentId: z.string().optional(),
  model: z.string().optional(),
  metadata: z.looseObject({}).optional(),
  createdAt: z.iso.datetime(),
  updatedAt: z.iso.datetime(),
  startAt: z.iso.datetime().optional(),
  pending: z.array(pending),
  waitingSince: z.iso.datetime().optional().describe("When the oldest item that needs a person was asked."),
  unknownEffects: z.array(z.object({ tool: z.string(), args: z.unknown().optional() })),
  usage: usage.extend({ own: usage }),
  steps: z.array(z.looseObject({ name: z.string(), status: z.string(), durationMs: z.number() })),
  timing: z.object({ modelMs: z.number(), toolMs: z.number(), frameworkMs: z.number() }),
  children: z.array(z.looseObject({ id: z.string(), agent: z.string(), key: z.string() })).optional(),
  tasks: z.array(z.looseObject({ name: z.string(), status: z.string() })).optional(),
});

const errorShape = z.object({ error: errorInfo });

const NAMED = new Map<unknown, string>([
  [runShape, "Run"],
  [errorShape, "Error"],
]);

/** An OpenAPI 3.1 document, made from the schemas that check these routes' requests. */
export function openApiDocument(routes: readonly Route[]): object {
  const paths: Record<string, Record<string, object>> = {
    "/health": { get: { summary: "Tells whether the runtime is open.", security: [], responses: responsesOf() } },
    "/ready": {
      get: {
        summary: "Tells whether the runtime takes runs and its store answers.",
        security: [],
        responses: responsesOf(),
      },
    },
  };
  for (const route of routes) {
    const path = route.path.replaceAll(/:(\w+)/g, "{$1}");
    paths[path] = { ...paths[path], [route.method.toLowerCase()]: operationOf(route) };
  }
  return {
    openapi: "3.1.0",
    info: { title: "Troupe", version: libraries.manifest().version },
    // Relative to the document, so it is right under any prefix.
    servers: [{ url: "." }],
    security: [{ bearer: [] }],
    paths,
    components: {
      securitySchemes: { bearer: { type: "http", scheme: "bearer" } },
      schemas: Object.fromEntries(Array.from(NAMED, ([shape, name]) => [name, schemaOf(shape as z.ZodType, shape)])),
    },
  };
}

function operationOf({ method, path, summary, schema, reply }: Route): object {
  const input = schemaOf(schema);
  const inPath = Array.from(path.matchAll(/:(\w+)/g), ([, name]) => ({
    name,
    in: "path",
    required: true,
    schema: { type: "string" },
  }));
  const responses = responsesOf(reply);
  if (method === "POST") {
    const requestBody = { required: input.required !== undefined, content: { "application/json": { schema: input } } };
    return { summary, parameters: inPath, requestBody, responses };
  }
  const inQuery = Object.entries(input.properties ?? {}).map(([name, schema]) => ({ name, in: "query", schema }));
  return { summary, parameters: [...inPath, ...inQuery], responses };
}

function responsesOf(reply: Route["reply"] = z.looseObject({})): object {
  const contentOf = (shape: z.ZodType | string): object =>
    typeof shape === "string" ? { [shape]: {} } : { "application/json": { schema: schemaOf(shape) } };
  return {
    200: { description: "Done. A run that failed is given here too.", content: contentOf(reply) },
    default: { description: "The request was refused, or could not be carried out.", content: contentOf(errorShape) },
  };
}

/** Named shapes become references, but for the one that is being spelled out. */
function schemaOf(shape: z.ZodType, spelledOut?: unknown): z.core.JSONSchema.BaseSchema {
  const { $schema: _, ...schema } = z.toJSONSchema(shape, {
    io: "input",
    unrepresentable: "any",
    override({ zodSchema, jsonSchema }) {
      const name = NAMED.get(zodSchema);
      if (name === undefined || zodSchema === spelledOut) return;
      for (const key of Object.keys(jsonSchema)) delete jsonSchema[key];
      jsonSchema.$ref = `#/components/schemas/${name}`;
    },
  });
  return schema;
}
