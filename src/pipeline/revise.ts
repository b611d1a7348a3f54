import type { Additions, RunContext } from "../../actors/index.ts";
import type { ErrorInfo } from "../../machines/error.ts";
import { faultIn, recordedReply } from "../models/ask.ts";
import type { Message, Model } from "../models/model.ts";
import { toText } from "../tools/result.ts";
import { askForValue, MAX_REPAIRS } from "./ask-for-value.ts";
import { modelFor } from "./select.ts";
import { askerOf, type PipelineState } from "./state.ts";
import { sinkOf } from "./stream.ts";

const WRITE_AGAIN =
  "Write your last answer again, in full, and follow this feedback. The user has seen neither, so mention neither. " +
  "You have no tools now, and what you did with them stands.";

const EMPTY: ErrorInfo = {
  code: "MODEL_BAD_RESPONSE",
  message: "Asked to write its answer again, the model gave none. Retry the run, or use another model.",
};

export interface Revision {
  /** Tells this revision from the run's others, as in `reflect:2`. */
  readonly name: string;
  /** The answer as the model is to be shown it. */
  readonly answer: unknown;
  readonly feedback: string;
  /** The run's own, by default. */
  readonly model?: Model | undefined;
  /** `parse_output` is still to come, so the new answer is wanted as text. */
  readonly isDraft?: boolean;
  /** The run goes on without it, so a reply that will not do stays in the journal and is not asked for again. */
  readonly isOptional?: boolean;
}

export type Revised = { readonly output: unknown; readonly error?: undefined } | { readonly error: ErrorInfo };

/** What was made of one answer does not hold for the next, which steering or a retry may bring. */
export function keyForAnswer(name: string, { steersRead = 0 }: PipelineState, { run }: RunContext): string {
  return `${name}@${steersRead}.${run.discards}`;
}

/**
 * The one way to have an answer written again. The model is offered no tools, so no effect is repeated, and a reply
 * that the journal holds is reused. A reply that will not do is returned as an error; a failed call throws.
 */
export async function revise(state: PipelineState, context: RunContext, revision: Revision): Promise<Revised> {
  const { outputFormat, parserModel, maxRepairs = MAX_REPAIRS } = state.agent;
  const { isDraft = false, isOptional = false } = revision;
  const key = keyForAnswer(`revision:${revision.name}`, state, context);
  const model = modelFor(revision.model, state);
  // With a parser model, a draft is prose.
  const format = isDraft && parserModel ? undefined : outputFormat;
  const request = [WRITE_AGAIN, revision.feedback, format?.instruction].filter(Boolean).join("\n\n");
  const messages: Message[] = [
    ...(await leadUpTo(state)),
    // Some providers refuse an empty message.
    { role: "assistant", content: toText(revision.answer).text || "[An empty answer.]" },
    { role: "user", content: request },
  ];
  const ask = askerOf(state, model);
  const sink = sinkOf(state, context);

  if (format) {
    const giveUp = (fault: string): ErrorInfo => ({
      code: "INVALID_OUTPUT",
      message: `The revised answer does not match outputSchema: ${fault}. Raise maxRepairs, or use another model.`,
    });
    const wanted = { key, model, messages, format, maxRepairs, giveUp, isOptional, sink, ask };
    const asked = await askForValue(context, wanted);
    return asked.error ? asked : { output: isDraft ? asked.text : asked.value };
  }

  let reply = recordedReply(context, key);
  if (!reply) {
    sink?.reset();
    reply = await ask(context, key, model, { messages, tools: [], stream: sink && context.hasReaders }, sink);
  }
  // Text that comes with a call announces the call, and is no answer.
  const isAnswer = reply.text.trim() !== "" && reply.toolCalls.length === 0;
  const error = faultIn({ ...reply, toolCalls: [] }) ?? (isAnswer ? undefined : EMPTY);
  if (!error) return { output: reply.text };
  sink?.reset();
  if (!isOptional) context.add({ type: "discarded", key });
  return { error };
}

/** Makes `answer` the run's. It is streamed unless readers have it already: `shown` is what they were last sent. */
export function replaceAnswer(
  answer: string,
  shown: string,
  state: PipelineState,
  context: RunContext,
): Additions<PipelineState> {
  if (answer !== shown || !context.text) {
    const sink = sinkOf(state, context);
    sink?.reset();
    sink?.write(answer);
    sink?.end?.(true);
  }
  return answer === state.output ? {} : { output: answer, revised: answer };
}

/** The conversation without its answer. */
export async function leadUpTo(state: PipelineState): Promise<readonly Message[]> {
  const { messages, answerKey } = state;
  if (messages.length === 0) return (await state.middleware.prompt?.(state)) ?? messages;
  return answerKey && messages.at(-1)?.role === "assistant" ? messages.slice(0, -1) : messages;
}
