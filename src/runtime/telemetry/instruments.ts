import type { Counter, Histogram, Meter, ObservableCallback, ObservableGauge } from "@opentelemetry/api";
import type { Supervisor } from "../../../actors/index.ts";

/** The GenAI conventions' buckets. The SDK's own are made for milliseconds. */
const SECONDS = Array.from({ length: 14 }, (_, i) => 0.01 * 2 ** i);
const TOKENS = Array.from({ length: 14 }, (_, i) => 4 ** i);

/** A runtime's metrics. docs/reference/events.md lists the same. */
export class Instruments {
  readonly runs: Counter;
  readonly runDuration: Histogram;
  readonly queueWait: Histogram;
  readonly toolDuration: Histogram;
  readonly modelDuration: Histogram;
  readonly tokens: Histogram;
  readonly cost: Counter;
  readonly #gauges: [ObservableGauge, ObservableCallback][] = [];

  constructor(meter: Meter, { scheduler, store }: Supervisor) {
    const histogram = (name: string, description: string, unit = "s", buckets = SECONDS): Histogram =>
      meter.createHistogram(name, { description, unit, advice: { explicitBucketBoundaries: buckets } });
    const gauge = (name: string, description: string, read: () => number): void => {
      const instrument = meter.createObservableGauge(name, { description, unit: "{run}" });
      const callback: ObservableCallback = (result) => result.observe(read());
      instrument.addCallback(callback);
      this.#gauges.push([instrument, callback]);
    };
    this.runs = meter.createCounter("troupe.runs", { description: "Runs that ended or paused", unit: "{run}" });
    this.cost = meter.createCounter("troupe.model.cost", { description: "Cost of model calls", unit: "USD" });
    this.runDuration = histogram("troupe.run.duration", "Time from a run's start or resumption to its end or pause");
    this.queueWait = histogram("troupe.queue.wait", "Time that a run waited for a worker");
    this.toolDuration = histogram("troupe.tool.duration", "Duration of tool calls");
    this.modelDuration = histogram("gen_ai.client.operation.duration", "Duration of model calls");
    this.tokens = histogram("gen_ai.client.token.usage", "Tokens of model calls", "{token}", TOKENS);
    gauge("troupe.queue.size", "Waiting for a worker", () => scheduler.load.queued + (store.sharedQueue?.ahead ?? 0));
    gauge("troupe.workers.busy", "Slots at work", () => scheduler.load.running);
    gauge("troupe.workers.slots", "Slots in all", () => scheduler.load.slots);
  }

  close(): void {
    for (const [instrument, callback] of this.#gauges) instrument.removeCallback(callback);
  }
}
