// An approval is of what was shown. These are the checks that a deploy has not changed what that means.

import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Question } from "../../actors/index.ts";
import { codec } from "../base/codec.ts";
import { describeIssues } from "../base/validate.ts";
import type { Tool } from "./tool.ts";

type FieldPath = readonly string[];
type ArgFields = Readonly<Record<string, unknown>>;

/** Long enough for a default of "now" to move. */
const CLOCK_TICK_MS = 2;

/** Why the tool, as it is now, would not run with what the approver saw or wrote. Nothing if it would. */
export async function changeSince(
  question: Question,
  edits: unknown,
  tool: Pick<Tool, "check" | "spec">,
): Promise<string | undefined> {
  const [before, schema] = JSON.parse(JSON.stringify([question.schema ?? {}, tool.spec.inputSchema]));
  const given = edits ?? codec.decode(question.args);
  const gone = Object.keys(Object(given)).find((name) => hasField(before, name) && !hasField(schema, name));
  if (gone !== undefined) return `it no longer takes "${gone}"`;
  if (edits !== undefined) return undefined;

  const now = await tool.check(given);
  if (now.issues) return `it no longer takes those arguments (${describeIssues(now.issues)})`;
  if (question.parsed === undefined) return undefined;
  const then = question.parsed === null ? given : codec.decode(question.parsed);
  if (isDeepStrictEqual(then, now.value)) return undefined;
  await sleep(CLOCK_TICK_MS);
  const again = await tool.check(given);
  // Under the same schema, a default that has moved goes by the clock.
  const counts = ([field = ""]: FieldPath): boolean =>
    Object.hasOwn(Object(given), field) || !isDeepStrictEqual(before, schema);
  const changed = differences(then, now.value, again.issues ? now.value : again.value, []).filter(counts);
  return changed.length > 0
    ? `it would now run with another ${changed.map((path) => `"${path.join(".")}"`).join(", ")}`
    : undefined;
}

function hasField(schema: object | undefined, name: string): boolean {
  return Object.hasOwn((schema as { properties?: ArgFields }).properties ?? {}, name);
}

/** The paths at which `now` is not as it was `then`. A default that differs `again`, such as a new id, is no change. */
function differences(then: unknown, now: unknown, again: unknown, path: FieldPath): FieldPath[] {
  if (isDeepStrictEqual(then, now)) return [];
  if (!hasParts(then) || !hasParts(now) || !hasParts(again)) return isDeepStrictEqual(now, again) ? [path] : [];
  const names = new Set([...Object.keys(then), ...Object.keys(now)]);
  return [...names].flatMap((name) => differences(then[name], now[name], again[name], [...path, name]));
}

function hasParts(value: unknown): value is ArgFields {
  return (
    Array.isArray(value) || (value !== null && value !== undefined && Object.getPrototypeOf(value) === Object.prototype)
  );
}
