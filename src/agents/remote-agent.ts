import { z } from "zod";
import type { Runnable } from "../base/runnable.ts";
import * as shapes from "../base/shapes.ts";
import { validate } from "../base/validate.ts";

export interface RemoteAgentOptions<Input> {
  /** The name under which another runtime serves it. */
  readonly name: string;
  /** What a calling model is told of it. */
  readonly description?: string;
  /** What a calling model is asked for. The agent checks its input by its own schema. */
  readonly inputSchema?: z.ZodType<unknown, Input>;
}

const optionsSchema = z.strictObject({
  name: shapes.name,
  description: z.string().optional(),
  inputSchema: shapes.zodSchema.optional(),
});

/** Stands for an agent or a graph that another runtime serves. It is reached through the runtime's `transport`. */
export function remoteAgent<Input = unknown, Output = unknown>(
  options: RemoteAgentOptions<Input>,
): Runnable<Input, Output> {
  return {
    kind: "remote",
    ...validate(optionsSchema, options, "INVALID_DEFINITION", "remoteAgent"),
    callees: () => [],
  };
}
