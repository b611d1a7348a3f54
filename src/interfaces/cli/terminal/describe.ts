import {
  isSettledByRuntime,
  type Pending,
  type Run,
  type RunEvent,
  type UnknownEffect,
} from "../../../../actors/index.ts";
import { jsonLine, oneLine } from "./output.ts";

/** How much of a value a line of progress shows. What a person must decide on is never cut. */
const PREVIEW_CHARS = 80;

const HEADINGS: Readonly<Record<Pending["kind"], string>> = {
  approval: "Approval needed",
  outcome_unknown: "Outcome unknown",
  input: "Input needed",
  external: "Result needed",
  timer: "Sleeping",
  signal: "Waiting for a signal",
};

export function preview(value: unknown, maxChars = PREVIEW_CHARS): string {
  const text = typeof value === "string" ? value.replace(/\s+/g, " ") : jsonLine(value);
  return oneLine(text.length > maxChars ? `${text.slice(0, maxChars - 1).toWellFormed()}…` : text);
}

export function textOf(value: unknown): string {
  return typeof value === "string" ? value : jsonLine(value);
}

function describeCall({ tool, args }: UnknownEffect): string {
  return `${oneLine(tool)} ${jsonLine(args)}`;
}

/** Says where in a tree something happened. The root goes without saying. */
function describePath(path: readonly string[]): string {
  return path.length > 1 ? `[${oneLine(path.join(" › "))}] ` : "";
}

export function describePending(pending: Pending): string {
  const { id, kind, reason, userInput, expiresAt, wakeAt } = pending;
  const place = describePath(pending.path);
  const lines = [
    isSettledByRuntime(pending)
      ? `${HEADINGS[kind]}: ${place}${oneLine(pending.tool)}${wakeAt ? `, until ${wakeAt}` : ""}`
      : `${HEADINGS[kind]} (${oneLine(id)}): ${place}${describeCall(pending)}`,
  ];
  if (reason !== undefined) lines.push(oneLine(reason));
  if (userInput !== undefined) lines.push(`With the input ${jsonLine(userInput)}`);
  if (kind === "input") {
    const fields = fieldsOf(pending).map(({ summary }) => summary);
    lines.push(...(fields.length > 0 ? fields : [`Schema: ${jsonLine(pending.schema)}`]));
  }
  if (expiresAt !== undefined) lines.push(`Expires at ${expiresAt}`);
  return lines.join("\n  ");
}

export function describeUnknownEffects({ unknownEffects }: Run): string[] {
  return unknownEffects.map((effect) => `May or may not have happened: ${describeCall(effect)}`);
}

/** A line of progress, for the events that deserve one. */
export function describeProgress(event: RunEvent): string | undefined {
  const line = describeEvent(event);
  return line && describePath(event.path) + line;
}

const TASK_MARKS: Readonly<Record<string, string>> = { succeeded: "✓", failed: "✗" };

function describeEvent(event: RunEvent): string | undefined {
  switch (event.type) {
    case "task.started":
      return `→ task ${oneLine(event.task)}`;
    case "task.finished": {
      const why = event.error ? `: ${preview(event.error.message)}` : "";
      return `${TASK_MARKS[event.status] ?? "–"} task ${oneLine(event.task)} ${event.status}${why}`;
    }
    case "model.retried":
      return `↻ ${oneLine(event.model)} ${oneLine(event.error.code)}: trying again in ${event.delayMs} ms`;
    case "model.switched":
      return `↻ ${oneLine(event.model)} ${oneLine(event.error.code)}: trying ${oneLine(event.to)}`;
    case "tool.started":
      return `→ ${oneLine(event.tool)} ${preview(event.args)}`;
    case "tool.finished":
      return `${event.isError ? "✗" : "✓"} ${oneLine(event.tool)} ${preview(event.result)}`;
    default:
      return undefined;
  }
}

interface FieldSchema {
  readonly type?: string;
  readonly enum?: readonly unknown[];
  readonly anyOf?: readonly FieldSchema[];
  readonly description?: string;
}

interface FormField {
  readonly name: string;
  /** What is typed is the value. Any other field takes JSON. */
  readonly isText: boolean;
  readonly summary: string;
}

/** The fields that a request for input has. One whose schema is a union or a record has none to list. */
export function fieldsOf({ schema = {} }: Pending): FormField[] {
  const { properties = {}, required = [] } = schema as {
    properties?: Record<string, FieldSchema>;
    required?: string[];
  };
  return Object.entries(properties).map(([name, property]) => {
    const members = property.anyOf ?? [property];
    const kinds = members.flatMap((member) => member.enum?.map(jsonLine) ?? member.type ?? "JSON").join(" or ");
    const about = property.description ? `: ${property.description}` : "";
    return {
      name,
      isText: members.some(({ type }) => type === "string"),
      summary: oneLine(`${name} (${kinds}${required.includes(name) ? "" : ", optional"})${about}`),
    };
  });
}
