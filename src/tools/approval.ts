// An approval is of what was shown. These are the checks that a deploy has not changed what that means.

import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Question } from "../../actors/journal/entries.ts";
import { codec } from "../codec.ts";
import { describeIssues } from "../validate.ts";
import type { Tool } from "./tool.ts";

type Fields = Readonly<Record<string, unknown>>;

/** Long enough for a default of "now" to move. */
const CLOCK_TICK_MS = 2;

/** Why the tool, as it is now, would not run with what the approver saw or wrote. Nothing if it would. */
export async function changeSince(
  question: Question,
  edits: unknown,
  tool: Pick<Tool, "check" | "spec">,
): Promise<string | undefined> {
  const schema = JSON.parse(JSON.stringify(tool.spec.inputSchema));
  if (question.schema === undefined || isDeepStrictEqual(JSON.parse(JSON.stringify(question.schema)), schema))
    return undefined;
  if (edits !== undefined) {
    const gone = Object.keys(Object(edits)).find((name) => hasField(question.schema, name) && !hasField(schema, name));
    return gone && `it no longer takes "${gone}"`;
  }

  const now = await tool.check(codec.decode(question.args));
  if (now.issues) return `it no longer takes those arguments (${describeIssues(now.issues)})`;
  const then = codec.decode(question.parsed ?? question.args);
  if (question.parsed === null || differences(then, now.value, now.value).length === 0) return undefined;
  await sleep(CLOCK_TICK_MS);
  const again = await tool.check(codec.decode(question.args));
  const changed = differences(then, now.value, again.issues ? now.value : again.value);
  return changed.length > 0 ? `it would now run with another ${changed.join(", ")}` : undefined;
}

function hasField(schema: object | undefined, name: string): boolean {
  return Object.hasOwn((schema as { properties?: Fields }).properties ?? {}, name);
}

/** The paths at which `now` is not as it was `then`. A default that differs `again`, such as a new id, is no change. */
function differences(then: unknown, now: unknown, again: unknown, path = ""): string[] {
  if (isDeepStrictEqual(then, now)) return [];
  if (!hasParts(then) || !hasParts(now) || !hasParts(again))
    return isDeepStrictEqual(now, again) ? [`"${path || "value"}"`] : [];
  return [...new Set([...Object.keys(then), ...Object.keys(now)])].flatMap((name) =>
    differences(then[name], now[name], again[name], path ? `${path}.${name}` : name),
  );
}

function hasParts(value: unknown): value is Fields {
  return (
    Array.isArray(value) || (value !== null && value !== undefined && Object.getPrototypeOf(value) === Object.prototype)
  );
}
