import type { RunContext } from "../../actors/index.ts";
import type { ErrorInfo } from "../../machines/error.ts";
import { type AskModel, askModel, faultIn, recordedReply, type TextSink } from "../models/ask.ts";
import type { Message, Model } from "../models/model.ts";
import { toMessage } from "./conversation.ts";
import type { OutputFormat } from "./output-format.ts";

/** For agents that do not set `maxRepairs`. A model that is wrong three times seldom gets it right the fourth. */
export const MAX_REPAIRS = 2;

export interface ValueRequest<Value> {
  /** The replies are journaled under keys that begin with this. */
  readonly key: string;
  readonly model: Model;
  readonly messages: readonly Message[];
  readonly format: OutputFormat<Value>;
  readonly maxRepairs: number;
  /** What is wrong with the answer that ends `messages`, if the model has given one. Asking then begins with a repair. */
  readonly fault?: string | undefined;
  /** What is wrong with a value that matches the schema, if anything is. */
  faultOf?(value: Value): string | undefined;
  /** The error for a fault that is left after the last repair. */
  giveUp(fault: string): ErrorInfo;
  /** The run goes on without the value, so replies that will not do stay in the journal and are not asked for again. */
  readonly isOptional?: boolean;
  /** Without one, readers see none of the text. */
  readonly sink?: TextSink | undefined;
  readonly ask?: AskModel;
}

export type Valued<Value> =
  | { readonly value: Value; readonly text: string; readonly repairs: number; readonly error?: undefined }
  | { readonly error: ErrorInfo };

/**
 * Asks a model for a value of a schema, and sends one that will not do back with the reason. Replies that the journal
 * holds are reused. If none will do they are all discarded, so that a retry or a fork asks afresh.
 */
export async function askForValue<Value>(context: RunContext, request: ValueRequest<Value>): Promise<Valued<Value>> {
  const { model, format, maxRepairs, sink, ask = askModel } = request;
  let { messages, fault } = request;
  const keys: string[] = [];
  const fail = (error: ErrorInfo): Valued<Value> => {
    sink?.reset();
    if (!request.isOptional) for (const key of keys) context.add({ type: "discarded", key });
    return { error };
  };

  for (let repairs = fault === undefined ? 0 : 1; ; repairs++) {
    if (fault !== undefined) {
      if (repairs > maxRepairs) return fail(request.giveUp(fault));
      const complaint = `That answer cannot be used: ${fault}.\n\n${format.instruction}`;
      messages = [...messages, { role: "user", content: complaint }];
    }
    const key = `${request.key}:${repairs}`;
    keys.push(key);
    let reply = recordedReply(context, key);
    if (!reply) {
      sink?.reset();
      const asked = {
        messages,
        tools: [],
        outputSchema: format.strictSchema,
        stream: sink && context.hasReaders,
      };
      reply = await ask(context, key, model, asked, sink);
    }
    const error = faultIn({ ...reply, toolCalls: [] });
    if (error) return fail(error);

    const checked = await format.read(reply.text);
    fault = checked.fault;
    if (checked.fault === undefined) {
      fault = request.faultOf?.(checked.value);
      if (fault === undefined) return { value: checked.value, text: reply.text, repairs };
    }
    messages = [...messages, toMessage(reply)];
  }
}
