import { z } from "zod";
import { manifest } from "../../base/manifest.ts";
import type { Route } from "./routes.ts";
import { errorShape, runShape } from "./shapes.ts";

const NAMED = new Map<unknown, string>([
  [runShape, "Run"],
  [errorShape, "Error"],
]);

/** An OpenAPI 3.1 document, made from the schemas that check these routes' requests. */
export function openApiDocument(routes: readonly Route[]): object {
  const paths: Record<string, Record<string, object>> = {
    "/health": { get: { summary: "Tells whether the runtime is open.", security: [], responses: responsesOf() } },
  };
  for (const route of routes) {
    const path = route.path.replaceAll(/:(\w+)/g, "{$1}");
    paths[path] = { ...paths[path], [route.method.toLowerCase()]: operationOf(route) };
  }
  return {
    openapi: "3.1.0",
    info: { title: "Troupe", version: manifest.version },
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
