import type { RunContext } from "../../actors/index.ts";
import type { TextSink } from "../models/ask.ts";
import type { PipelineState } from "./state.ts";

class ReaderSink implements TextSink {
  reasoning: TextSink | undefined;
  readonly #context: RunContext;

  constructor(context: RunContext) {
    this.#context = context;
  }

  write(text: string): void {
    this.#context.emit({ type: "text.delta", text });
  }

  reset(): void {
    this.#context.resetText();
  }
}

class ReasoningSink implements TextSink {
  readonly #context: RunContext;

  constructor(context: RunContext) {
    this.#context = context;
  }

  write(text: string): void {
    this.#context.emit({ type: "reasoning.delta", text });
  }

  reset(): void {
    this.#context.emit({ type: "reasoning.reset" });
  }
}

/** The way by which the model's text and reasoning reach the run's readers as they are written, if they may. */
export function sinkOf(state: PipelineState, context: RunContext): TextSink | undefined {
  const { agent, middleware, options, withholdsText } = state;
  // Middleware reads the strings of a structured answer, which its JSON may spell in other ways.
  const isFiltered = middleware.stream && !options.quiet && agent.hooks?.post === undefined && !agent.outputFormat;
  if (withholdsText && !(isFiltered && context.hasReaders)) return undefined;
  const wrap = (sink: TextSink, isJson: boolean): TextSink | undefined =>
    middleware.stream ? middleware.stream(sink, isJson) : sink;
  const text = wrap(new ReaderSink(context), agent.outputFormat !== undefined && !agent.parserModel);
  return text && Object.assign(text, { reasoning: wrap(new ReasoningSink(context), false) });
}

/** Readers end up with the answer as it is stored, whether it was held back, rewritten or never streamed. */
export function writeTheRest(output: unknown, context: RunContext): void {
  if (typeof output !== "string" || !context.hasReaders) return;
  // Not `endsWith`, which reads a text that was built from pieces a character at a time.
  const { text } = context;
  if (text.slice(Math.max(text.length - output.length, 0)) === output) return;
  context.resetText();
  context.emit({ type: "text.delta", text: output });
}
