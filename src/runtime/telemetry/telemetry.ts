import type { Entry, Fact, Log, Observer, RunState, Supervisor, Traceable } from "../../../actors/index.ts";
import { messageOf } from "../../../machines/error.ts";
import { isSettled } from "../../../machines/run.ts";
import libraries from "../../base/libraries.cts";
import type { Settings } from "../../base/settings.ts";
import { Instruments } from "./instruments.ts";
import { type Exporters, RunSpans } from "./run-spans.ts";
import { toTraceparent } from "./traceparent.ts";

const { context, metrics, SpanKind, trace } = libraries.openTelemetry();

const SCOPE = "troupe";

/** Turns a runtime's work into spans and metrics. */
export class Telemetry implements Observer {
  readonly #exporters: Exporters;
  readonly #log: Log;
  readonly #runs = new Map<string, RunSpans>();
  /** When each run last changed its status, which for one that waits is when it joined the queue. */
  readonly #queuedAt = new WeakMap<RunState, number>();

  constructor(supervisor: Supervisor, { traceContent }: Settings) {
    const instruments = new Instruments(metrics.getMeter(SCOPE), supervisor);
    this.#exporters = { tracer: trace.getTracer(SCOPE), instruments, withContent: traceContent };
    this.#log = supervisor.log;
  }

  added(entry: Entry, state: RunState): void {
    this.#safely(() => {
      // What a fork inherits is added before it starts, and is not this run's work.
      if (state.standing.stage.name !== "RUNNING") return void this.#queuedAt.set(state, state.updatedAt);
      if (entry.type === "run.claimed" || entry.type === "run.released") return;
      if (entry.type === "run.started") {
        const waitedMs = Math.max(0, entry.at - (this.#queuedAt.get(state) ?? entry.at));
        this.#exporters.instruments.queueWait.record(waitedMs / 1000, { "gen_ai.agent.name": state.created.agent });
      }
      this.#spansOf(state).note(entry);
    });
  }

  stored({ before, after }: Fact, state: RunState): void {
    if (!isSettled(after)) return void this.#queuedAt.set(state, state.updatedAt);
    if (after === before) return;
    this.#safely(() => {
      const spans = this.#spansOf(state);
      this.#runs.delete(state.id);
      spans.end(after.name);
    });
  }

  left(state: RunState): void {
    const spans = this.#runs.get(state.id);
    if (spans?.state !== state) return;
    this.#runs.delete(state.id);
    this.#safely(() => spans.end());
  }

  /** A worker may have been woken in another run's async context, which the user's own spans must not inherit. */
  within<Result>(state: RunState, call: string | undefined, work: () => Result): Result {
    const spans = call === undefined ? this.#safely(() => this.#spansOf(state)) : this.#runs.get(state.id);
    return spans ? context.with(spans.contextOf(call), work) : work();
  }

  traceparentFor({ agent, parent, follows }: Traceable): string | undefined {
    return this.#safely(() => {
      const span = this.#runs.get(parent?.id ?? follows ?? "")?.spanOf(parent?.key) ?? trace.getActiveSpan();
      if (span) return toTraceparent(span.spanContext());
      // The run may start and resume anywhere, so the root that joins its spans has to exist before it is stored.
      const attributes = { "gen_ai.agent.name": agent };
      const root = this.#exporters.tracer.startSpan(`submit ${agent}`, { kind: SpanKind.PRODUCER, attributes });
      root.end();
      return toTraceparent(root.spanContext());
    });
  }

  close(): void {
    for (const { state } of this.#runs.values()) this.left(state);
    this.#exporters.instruments.close();
  }

  #spansOf(state: RunState): RunSpans {
    let spans = this.#runs.get(state.id);
    if (spans?.state === state) return spans;
    spans?.end();
    spans = new RunSpans(state, this.#exporters);
    this.#runs.set(state.id, spans);
    return spans;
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
