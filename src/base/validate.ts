import { readFileSync } from "node:fs";
import type { z } from "zod";
import { type ErrorCode, messageOf, TroupeError } from "../../machines/error.ts";

export interface SchemaIssue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

/** More issues than this tell a reader nothing new. */
const MAX_ISSUES = 10;

/** One line that says what is wrong where, for a person or a model to act on. */
export function describeIssues(issues: readonly SchemaIssue[]): string {
  const shown = issues.slice(0, MAX_ISSUES).map(({ message, path = [] }) => {
    const where = path.map((part) => String(typeof part === "object" ? part.key : part)).join(".");
    return where ? `${where}: ${message}` : message;
  });
  if (issues.length > MAX_ISSUES) shown.push(`and ${issues.length - MAX_ISSUES} more`);
  return shown.join("; ");
}

/** Checks what a caller passed, and throws an error that names `what` and each field at fault. */
export function validate<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  code: ErrorCode,
  what: string,
): z.output<Schema> {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  throw new TroupeError(code, `${what}: ${describeIssues(result.error.issues)}.`);
}

/** An option that is there but undefined must not hide the default over which it is spread. */
export function withoutUndefined<Fields extends object>(fields: Fields): Fields {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as Fields;
}

/** A file that is not there counts as an empty object. */
export function readJsonFile<Schema extends z.ZodType>(schema: Schema, path: string): z.output<Schema> {
  let parsed: unknown = {};
  try {
    parsed = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path)));
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code !== "ENOENT")
      throw new TroupeError("INVALID_OPTION", `${path} must be JSON in UTF-8: ${messageOf(cause)}`, { cause });
  }
  return validate(schema, parsed, "INVALID_OPTION", path);
}
