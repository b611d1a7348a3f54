import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createRuntime, memoryStore, type RuntimeOptions } from "troupe";
import { onTestFinished } from "vitest";

/** A folder that is removed when the test ends. */
export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "troupe-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export const scratchStorePath = () => join(scratchFolder(), "runs.db");

/** A quiet runtime, in memory unless it is given a store, that is closed when the test ends. */
export async function start(options: RuntimeOptions) {
  const runtime = await createRuntime({ store: memoryStore(), logLevel: "silent", drainMs: 0, ...options });
  onTestFinished(() => runtime.close());
  return runtime;
}

/** A promise that the test resolves, to hold a tool or a model at a known point. */
export function gate<Value = void>() {
  let open!: (value: Value) => void;
  const opened = new Promise<Value>((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

export async function collect<Item>(items: AsyncIterable<Item>) {
  const all: Item[] = [];
  for await (const item of items) all.push(item);
  return all;
}

/** A logger that keeps its lines. */
export function recordingLogger() {
  const lines: Record<string, unknown>[] = [];
  const at = (level: string) => (fields: object, msg: string) => void lines.push({ level, msg, ...fields });
  return {
    lines,
    debug: at("debug"),
    info: at("info"),
    warn: at("warn"),
    error: at("error"),
    isLevelEnabled: () => true,
  };
}

/** The text that a reader of these events ends up with. */
export const textOf = (events: { type: string; text?: string }[]) =>
  events.reduce(
    (text, event) => (event.type === "text.reset" ? "" : event.type === "text.delta" ? text + event.text : text),
    "",
  );
