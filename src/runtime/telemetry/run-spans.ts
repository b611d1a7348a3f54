import type { Attributes, Context, Span, Tracer } from "@opentelemetry/api";
import { type Entry, type RunState, taskNameOf, type Usage } from "../../../actors/index.ts";
import libraries from "../../base/libraries.cts";
import { ofAnswer, ofModel, ofOwner, ofRun, ofTool, ofToolContent, ofUsage } from "./attributes.ts";
import type { Instruments } from "./instruments.ts";
import { toSpanContext } from "./traceparent.ts";

const { ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } = libraries.openTelemetry();

export interface Exporters {
  readonly tracer: Tracer;
  readonly instruments: Instruments;
  readonly withContent: boolean;
}

/** The spans of a run from when this process takes it up until it ends, pauses or moves on. A span cannot outlive its process. */
export class RunSpans {
  readonly state: RunState;
  readonly #exporters: Exporters;
  /** One reading of the wall clock for all of its spans, so that they nest exactly. */
  readonly #origin = Date.now() - performance.now();
  readonly #startedAt = this.#now();
  readonly #run: Span;
  /** The calls and tasks under way, by their keys in the journal. */
  readonly #open = new Map<string, Span>();
  #step: Span | undefined;

  constructor(state: RunState, exporters: Exporters) {
    this.state = state;
    this.#exporters = exporters;
    const caller = toSpanContext(state.created.traceparent);
    this.#run = exporters.tracer.startSpan(
      `invoke_agent ${state.created.agent}`,
      { attributes: ofRun(state), startTime: this.#startedAt },
      caller ? trace.setSpanContext(ROOT_CONTEXT, caller) : ROOT_CONTEXT,
    );
  }

  /** The span of a call or task, or else of whatever the run is doing. */
  spanOf(key?: string): Span {
    return (key === undefined ? undefined : this.#open.get(key)) ?? this.#step ?? this.#run;
  }

  contextOf(key?: string): Context {
    return trace.setSpan(ROOT_CONTEXT, this.spanOf(key));
  }

  note(entry: Entry): void {
    switch (entry.type) {
      case "step.started":
        this.#endStep();
        this.#step = this.#start(`step ${entry.step}`, { "troupe.step.name": entry.step });
        break;
      case "step.finished":
        this.#step?.setAttribute("troupe.step.status", entry.status);
        this.#endStep(entry.status === "FAILED" ? "STEP_FAILED" : undefined);
        break;
      case "recorded":
        if (entry.model) this.#modelCalled(entry.model.id, entry.model.ms, entry.model.usage);
        break;
      case "model.retried":
      case "model.switched":
        this.#modelCalled(entry.model, entry.ms, undefined, entry.error.code);
        break;
      case "call.started":
        if (!entry.isTask) this.#toolStarted(entry);
        break;
      case "call.finished":
        this.#toolFinished(entry);
        break;
      case "task.started": {
        const name = taskNameOf(this.state, entry.task);
        this.#keep(entry.task, this.#start(`task ${name}`, { "troupe.task.name": name }));
        break;
      }
      case "task.finished":
        this.#open.get(entry.task)?.setAttribute("troupe.task.status", entry.status);
        this.#close(entry.task, entry.status === "failed" ? (entry.error?.code ?? "TASK_FAILED") : undefined);
        break;
      case "call.waiting":
      case "call.lost": {
        const { tool, kind } = entry.question;
        this.#run.addEvent("tool.waiting", { "gen_ai.tool.name": tool, "troupe.pending.kind": kind }, this.#now());
        break;
      }
      case "run.recovered":
      case "run.retried":
        this.#run.addEvent(entry.type, this.#now());
    }
  }

  /** Without a status, the run goes on elsewhere. */
  end(status?: string): void {
    const { state } = this;
    const { instruments, withContent } = this.#exporters;
    for (const key of this.#open.keys()) this.#close(key);
    this.#endStep();
    this.#run.setAttribute("troupe.run.status", status ?? "RUNNING");
    if (withContent && status) this.#run.setAttributes(ofAnswer(state));
    this.#end(this.#run, status === "CANCELLED" ? undefined : state.error?.code);
    if (!status) return;
    const attributes = { "gen_ai.agent.name": state.created.agent, "troupe.run.status": status };
    instruments.runs.add(1, attributes);
    instruments.runDuration.record((this.#now() - this.#startedAt) / 1000, attributes);
  }

  #modelCalled(id: string, ms: number, usage: Usage | undefined, error?: string): void {
    const { modelDuration, tokens, cost } = this.#exporters.instruments;
    const model = ofModel(id);
    const attributes = { ...model, ...(usage && ofUsage(usage)) };
    this.#end(this.#start(`chat ${model["gen_ai.request.model"]}`, attributes, ms, SpanKind.CLIENT), error);
    modelDuration.record(ms / 1000, error ? { ...model, "error.type": error } : model);
    if (!usage || usage.unreportedCalls) return;
    tokens.record(usage.inputTokens, { ...model, "gen_ai.token.type": "input" });
    tokens.record(usage.outputTokens, { ...model, "gen_ai.token.type": "output" });
    if (usage.costUsd) cost.add(usage.costUsd, model);
  }

  #toolStarted(entry: Extract<Entry, { type: "call.started" }>): void {
    const { tool, call } = entry;
    const span = this.#keep(call, this.#start(`execute_tool ${tool}`, ofTool(tool, call)));
    if (this.#exporters.withContent) span.setAttributes(ofToolContent(entry, this.state));
  }

  #toolFinished(entry: Extract<Entry, { type: "call.finished" }>): void {
    const { tool, call, ms = 0, result } = entry;
    const error = result.isError ? "tool_error" : undefined;
    let span = this.#open.get(call);
    if (span) {
      const attributes = { "gen_ai.tool.name": tool, ...(error && { "error.type": error }) };
      this.#exporters.instruments.toolDuration.record(ms / 1000, attributes);
    } else {
      // Nothing was run for it here. Its name may be one that the model made up, which is content.
      const isKnown = !error || (this.state.calls.get(call)?.attempts ?? 0) > 0;
      const name = isKnown ? tool : "(not run)";
      span = this.#keep(call, this.#start(`execute_tool ${name}`, ofTool(name, call)));
    }
    if (this.#exporters.withContent) span.setAttributes(ofToolContent(entry, this.state));
    this.#close(call, error);
  }

  #start(name: string, attributes: Attributes, agoMs = 0, kind = SpanKind.INTERNAL): Span {
    const options = { attributes: { ...ofOwner(this.state), ...attributes }, startTime: this.#now() - agoMs, kind };
    return this.#exporters.tracer.startSpan(name, options, this.contextOf());
  }

  /** A key that is taken is that of an earlier attempt. */
  #keep(key: string, span: Span): Span {
    this.#close(key);
    this.#open.set(key, span);
    return span;
  }

  #close(key: string, error?: string): void {
    this.#end(this.#open.get(key), error);
    this.#open.delete(key);
  }

  #endStep(error?: string): void {
    this.#end(this.#step, error);
    this.#step = undefined;
  }

  /** An error's message may quote what a user or a model wrote, so only its code is given. */
  #end(span: Span | undefined, error?: string): void {
    if (error) span?.setAttribute("error.type", error).setStatus({ code: SpanStatusCode.ERROR, message: error });
    span?.end(this.#now());
  }

  #now(): number {
    return this.#origin + performance.now();
  }
}
