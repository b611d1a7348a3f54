import { isDeepStrictEqual } from "node:util";
import {
  type CallResult,
  type RunContext,
  type RunState,
  recorded,
  resultOf,
  WAITING,
  yieldIfOverdue,
} from "../../actors/index.ts";
import { codec } from "../base/codec.ts";
import { type AskModel, faultIn, recordedReply } from "../models/ask.ts";
import type { Message, Reply, ToolCall, ToolSpec } from "../models/model.ts";
import { callTools, isHandoff } from "../tools/call.ts";
import type { CallRequest } from "../tools/clearance.ts";
import { hasUncheckedSteers, steersOf } from "../tools/context.ts";
import { addTurn, parseArguments, replyKey, steersKey, toMessage } from "./conversation.ts";
import { modelOf } from "./select.ts";
import { type AgentStep, askerOf, type PipelineState } from "./state.ts";
import { sinkOf } from "./stream.ts";

/** How many replies in a row may be cut off in the middle of their calls before the run gives up. */
const MAX_CUT_OFFS = 3;

const NO_TOOLS: readonly ToolSpec[] = [];

/** A model whose tools just vanish writes calls as text, or claims to have made them. Later turns are not shown this. */
const NO_CALLS_LEFT: Message = {
  role: "user",
  content: "The limit on tool calls has been reached. Answer with what you have, and say what is left undone.",
};

/** Where the loop stood as a turn began. */
interface Bookmark {
  /** The messages that it was given. */
  readonly prompt: readonly Message[];
  readonly messages: readonly Message[];
  /** It has measured these messages already. */
  readonly ask: AskModel;
  readonly turn: number;
  readonly callsLeft: number;
  readonly cutOffs: number;
  readonly steersRead: number;
}

/** Spares a run that pauses often its earlier turns, for as long as its state is in memory. */
const bookmarks = new WeakMap<RunState, Bookmark>();

/** The prompt is made anew for each walk, and a bookmark holds only if it has come out the same. */
function bookmarkFor({ messages }: PipelineState, run: RunState): Bookmark | undefined {
  const bookmark = bookmarks.get(run);
  return bookmark && isDeepStrictEqual(bookmark.prompt, messages) ? bookmark : undefined;
}

/**
 * The model and its tools, turn by turn. Replies and results that the journal holds are reused, so after a pause or a
 * crash the loop builds the same conversation again and goes on from where it ends.
 */
export const execute: AgentStep = {
  name: "execute",
  derived: true,
  async run(state, context) {
    const { agent, settings, middleware } = state;
    const from = bookmarkFor(state, context.run);
    const ask = from?.ask ?? askerOf(state);
    const model = modelOf(state);
    const messages = (from ?? state).messages.slice();
    const sink = sinkOf(state, context);
    const maxCalls = agent.maxToolCalls ?? settings.maxToolCalls;
    let callsLeft = from?.callsLeft ?? maxCalls;
    let cutOffs = from?.cutOffs ?? 0;
    let steersRead = from?.steersRead ?? 0;

    for (let turn = from?.turn ?? 1; ; turn++) {
      const key = replyKey(turn);
      const pause = turn > 1 && yieldIfOverdue();
      if (pause) await pause;
      if (hasUncheckedSteers(state, context.run)) await middleware.checkSteers?.();
      let reply = recordedReply(context, key);
      steersRead = readSteers(context, steersOf(state, context.run), turn, steersRead, messages, reply === undefined);
      const tools =
        reply || callsLeft <= 0 ? NO_TOOLS : (state.offer?.forTurn(state.tools, context.run) ?? state.tools);
      reply ??= await ask(
        context,
        key,
        model,
        {
          messages: callsLeft <= 0 && callsLeft < maxCalls ? [...messages, NO_CALLS_LEFT] : messages.slice(),
          tools,
          outputSchema: agent.parserModel ? undefined : agent.outputFormat?.strictSchema,
          stream: sink && context.hasReaders,
        },
        sink,
      );

      const cutOffsBefore = cutOffs;
      cutOffs = reply.finishReason === "length" ? cutOffs + 1 : 0;
      const refused = reply.refusal || reply.finishReason === "content_filter";
      // Calls that were begun under a higher limit are still seen through.
      const overLimit = callsLeft <= 0 && !context.run.calls.has(`${turn}.1`);
      if (reply.toolCalls.length === 0 || refused || overLimit || cutOffs > MAX_CUT_OFFS) {
        const error = faultIn(reply);
        if (error) {
          context.add({ type: "discarded", key });
          return { error, output: cutOffs > 0 ? partialOutput(reply, state) : undefined };
        }
        if (middleware.reply) reply = await middleware.reply(turn, reply, true);
        messages.push(toMessage(reply));
        if (steersRead === context.run.steers.length) {
          context.onActivity?.("finishing");
          return { messages, output: reply.text, answerKey: key, steersRead };
        }
        sink?.reset();
        continue;
      }

      if (middleware.reply) reply = await middleware.reply(turn, reply, false);
      context.onActivity?.("acting");
      const requests = requestsOf(reply, turn, callsLeft, state, context.run);
      const setting = requests.some(isHandoff)
        ? { ...state, conversation: soFar(messages, reply, requests, steersRead, state, context.run) }
        : state;
      const results = await callTools(requests, setting, context);
      if (results === WAITING) {
        // Middleware that sees replies is made anew for each walk, and must see them all.
        if (context.run.pausesOften && !middleware.reply) {
          const { messages: prompt } = state;
          bookmarks.set(context.run, { prompt, messages, ask, turn, callsLeft, cutOffs: cutOffsBefore, steersRead });
        }
        return WAITING;
      }
      callsLeft -= requests.length;
      addTurn(messages, reply, requests, results);

      const last = results.find((result) => result.stops);
      if (last) return { messages, output: resultOf(last, codec) };
    }
  },
};

/** The cut may fall inside something that a rule would have found whole. */
function partialOutput({ text }: Reply, { withholdsText, middleware }: PipelineState): string | undefined {
  if (withholdsText || !text) return undefined;
  return middleware.reveal?.(text) ?? text;
}

const CUT_OFF =
  "Your reply was cut off at its length limit, so this call has not been run. Call again, with less text.";
const NOT_PERMITTED = "This tool is not allowed here, so this call has not been run. Use only the tools offered.";
const OVER_LIMIT =
  "The limit on tool calls has been reached, so this call has not been run. Answer with what you have.";

function requestsOf(
  { toolCalls, finishReason }: Reply,
  turn: number,
  callsLeft: number,
  state: PipelineState,
  run: RunState,
): CallRequest[] {
  return toolCalls.map((call, index) => {
    const id = `${turn}.${index + 1}`;
    const allowed = index < callsLeft || run.calls.has(id);
    return toRequest(id, call, state, finishReason === "length" ? CUT_OFF : allowed ? undefined : OVER_LIMIT);
  });
}

function toRequest(
  id: string,
  call: ToolCall,
  { agent, offer, permits }: PipelineState,
  barred: string | undefined,
): CallRequest {
  const { name } = call;
  const tool = agent.toolbox.all.get(name) ?? offer?.builtIn(name);
  const refusal = barred ?? (tool && permits?.(tool) === false ? NOT_PERMITTED : undefined);
  const { json, args, fault } = parseArguments(call);
  return { id, name, tool, json, args, refusal: refusal ?? fault };
}

/** Gives the conversation with the calls of this turn that have finished, so that whoever takes over does not repeat them. */
function soFar(
  messages: readonly Message[],
  reply: Reply,
  requests: readonly CallRequest[],
  steersRead: number,
  state: PipelineState,
  run: RunState,
): () => Message[] {
  const resultOf = (index: number): CallResult | undefined => run.calls.get(requests[index]?.id ?? "")?.result;
  const done = <Item>(items: readonly Item[]): Item[] => items.filter((_, index) => resultOf(index));
  return () => {
    const results = requests.flatMap((_, index) => resultOf(index) ?? []);
    const conversation = [...messages];
    const made = { ...reply, toolCalls: done(reply.toolCalls), opaque: undefined };
    if (results.length > 0) addTurn(conversation, made, done(requests), results);
    for (const content of steersOf(state, run).slice(steersRead)) conversation.push({ role: "user", content });
    return conversation;
  };
}

/**
 * Adds the steering messages that belong before this turn, and gives how many have been read in all. Where they
 * went is journaled, so that the conversation is the same when it is built again.
 */
function readSteers(
  context: RunContext,
  steers: readonly string[],
  turn: number,
  read: number,
  messages: Message[],
  isNewTurn: boolean,
): number {
  if (read === steers.length) return read;
  const key = steersKey(turn);
  if (isNewTurn) context.add(recorded(key, steers.length));
  const total = context.run.records.get(key) ?? read;
  for (const content of steers.slice(read, total)) messages.push({ role: "user", content });
  return total;
}
