import type { Entry, Fact, Log, Observer, RunState, Supervisor, Traceable } from "../../../actors/index.ts";
import { messageOf } from "../../../machines/error.ts";
import { isSettled } from "../../../machines/run.ts";
import libraries from "../../base/libraries.cts";
import type { Settings } from "../../base/settings.ts";
import { Instruments } from "./instruments.ts";
import { type Outlets, Stretch } from "./stretch.ts";
import { toTraceparent } from "./traceparent.ts";

const { context, metrics, SpanKind, trace } = libraries.openTelemetry();

const SCOPE = "troupe";

/** Turns a runtime's work into spans and metrics. */
export class Telemetry implements Observer {
  readonly #outlets: Outlets;
  readonly #log: Log;
  readonly #stretches = new Map<string, Stretch>();
  /** When each run last changed its status, which for one that waits is when it joined the queue. */
  readonly #queuedAt = new WeakMap<RunState, number>();

  constructor(supervisor: Supervisor, { traceContent }: Settings) {
    const instruments = new Instruments(metrics.getMeter(SCOPE), supervisor);
    this.#outlets = { tracer: trace.getTracer(SCOPE), instruments, withContent: traceContent };
    this.#log = supervisor.log;
  }

  added(entry: Entry, state: RunState): void {
    this.#safely(() => {
      // What a fork inherits is added before it starts, and is not this run's work.
      if (state.standing.stage.name !== "RUNNING") return void this.#queuedAt.set(state, state.updatedAt);
      if (entry.type === "run.claimed" || entry.type === "run.released") return;
      if (entry.type === "run.started") {
        const waitedMs = Math.max(0, entry.at - (this.#queuedAt.get(state) ?? entry.at));
        this.#outlets.instruments.queueWait.record(waitedMs / 1000, { "gen_ai.agent.name": state.created.agent });
      }
      this.#stretchOf(state).note(entry);
    });
  }

  stored({ before, after }: Fact, state: RunState): void {
    if (!isSettled(after)) return void this.#queuedAt.set(state, state.updatedAt);
    if (after === before) return;
    this.#safely(() => {
      const stretch = this.#stretchOf(state);
      this.#stretches.delete(state.id);
      stretch.end(after.name);
    });
  }

  left(state: RunState): void {
    const stretch = this.#stretches.get(state.id);
    if (stretch?.state !== state) return;
    this.#stretches.delete(state.id);
    this.#safely(() => stretch.end());
  }

  /** A worker may have been woken in another run's async context, which the user's own spans must not inherit. */
  within<Result>(state: RunState, call: string | undefined, work: () => Result): Result {
    const stretch = call === undefined ? this.#safely(() => this.#stretchOf(state)) : this.#stretches.get(state.id);
    return stretch ? context.with(stretch.contextOf(call), work) : work();
  }

  traceparentFor({ agent, parent, follows }: Traceable): string | undefined {
    return this.#safely(() => {
      const span = this.#stretches.get(parent?.id ?? follows ?? "")?.spanOf(parent?.key) ?? trace.getActiveSpan();
      if (span) return toTraceparent(span.spanContext());
      // The run may start and resume anywhere, so the root that joins its stretches has to exist before it is stored.
      const attributes = { "gen_ai.agent.name": agent };
      const root = this.#outlets.tracer.startSpan(`submit ${agent}`, { kind: SpanKind.PRODUCER, attributes });
      root.end();
      return toTraceparent(root.spanContext());
    });
  }

  close(): void {
    for (const { state } of this.#stretches.values()) this.left(state);
    this.#outlets.instruments.close();
  }

  #stretchOf(state: RunState): Stretch {
    let stretch = this.#stretches.get(state.id);
    if (stretch?.state === state) return stretch;
    stretch?.end();
    stretch = new Stretch(state, this.#outlets);
    this.#stretches.set(state.id, stretch);
    return stretch;
  }

  /** Samplers and span processors are the user's code, and are called in the middle of a run. */
  #safely<Result>(work: () => Result): Result | undefined {
    try {
      return work();
    } catch (error) {
      this.#log.warn({ error: messageOf(error) }, "telemetry failed");
      return undefined;
    }
  }
}
