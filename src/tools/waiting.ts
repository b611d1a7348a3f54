// What a tool, a task or a workflow gives to `sleep`, `receive` and `approve`, checked and put as a wait.

import { z } from "zod";
import type { WaitRequest } from "../../actors/index.ts";
import { codec, NO_ARGS } from "../base/codec.ts";
import * as shapes from "../base/shapes.ts";
import { describeIssues, validate } from "../base/validate.ts";
import { lenient } from "./schema.ts";

const untilSchema = z.union([shapes.waitMs, z.date()], "must be a valid Date, or 0 to ten years in milliseconds");
const receiveOptionsSchema = z.strictObject({
  timeoutMs: shapes.waitMs.optional(),
  schema: shapes.zodSchema.optional(),
});
const approveOptionsSchema = z.strictObject({ expiresAfterMs: shapes.waitMs.positive().optional() });

export function checkName(name: unknown, method: string): string {
  return validate(shapes.label, name, "INVALID_OPTION", `The name given to context.${method}`);
}

function after(ms: number | undefined): number | undefined {
  return ms === undefined ? undefined : Date.now() + Math.ceil(ms);
}

export function timerFor(name: string, until: unknown): WaitRequest {
  const checked = validate(untilSchema, until, "INVALID_OPTION", `The time given to context.sleep("${name}")`);
  const wakeAt = typeof checked === "number" ? after(checked) : checked.getTime();
  return { kind: "timer", tool: name, args: NO_ARGS, wakeAt };
}

export function signalFor(name: string, place: number, options: unknown): WaitRequest {
  const { timeoutMs, schema } = validate(
    receiveOptionsSchema,
    options ?? {},
    "INVALID_OPTION",
    `context.receive("${name}")`,
  );
  const signalIn = (answer: unknown): { data?: unknown } | undefined =>
    "data" in (answer as object) ? (answer as object) : undefined;
  const parse = (answer: unknown): z.ZodSafeParseResult<unknown> | undefined =>
    schema && signalIn(answer) && lenient(schema).safeParse(signalIn(answer)?.data);
  return {
    kind: "signal",
    tool: name,
    place,
    args: NO_ARGS,
    wakeAt: after(timeoutMs),
    refusalOf(answer) {
      const error = parse(answer)?.error;
      const message = `A signal "${name}" was dropped, because its data does not suit the schema`;
      return error && { code: "INVALID_SIGNAL", message: `${message}: ${describeIssues(error.issues)}.` };
    },
    resultOf(answer) {
      // One that was received under an earlier schema stays received.
      const parsed = parse(answer);
      return parsed?.success ? { data: parsed.data } : signalIn(answer);
    },
  };
}

export function approvalFor(name: string, args: unknown, options: unknown): WaitRequest {
  const { expiresAfterMs } = validate(
    approveOptionsSchema,
    options ?? {},
    "INVALID_OPTION",
    `context.approve("${name}")`,
  );
  return {
    kind: "approval",
    tool: name,
    args: codec.encode(args, `What "${name}" wants approved`),
    expiresAt: after(expiresAfterMs),
    resultOf: (answer) => answer,
  };
}
