import type { z } from "zod";

declare const types: unique symbol;

/** Anything that can be run: an agent, a graph or a workflow, here or elsewhere. It holds no state, and serves any number of runs and users at once. */
export interface Runnable<Input = unknown, Output = unknown> {
  readonly kind: "agent" | "graph" | "workflow" | "remote";
  readonly name: string;
  /** A run keeps its version, and only code of that version continues it. */
  readonly version?: string | undefined;
  readonly description?: string | undefined;
  readonly inputSchema?: z.ZodType | undefined;
  /** What it may start as child runs. They are registered with it. */
  callees(): readonly Runnable[];
  readonly [types]?: { input: Input; output: Output };
}

/** A function lets agents refer to each other, or to themselves, before they are defined. */
export type Callees = readonly Runnable[] | (() => readonly Runnable[]);

export function listOf(callees: Callees | undefined): readonly Runnable[] {
  return typeof callees === "function" ? callees() : (callees ?? []);
}

export function isRunnable(value: unknown): value is Runnable {
  return typeof (value as Partial<Runnable> | null | undefined)?.callees === "function";
}
