import { z } from "zod";
import type { Pending } from "../../../../actors/index.ts";
import { TroupeError } from "../../../../machines/error.ts";
import { identifier } from "../../../base/shapes.ts";
import type { Answer } from "../../../tools/answers.ts";
import { AgUiWriter, toAgUiMessages } from "../../chat/ag-ui.ts";
import { idWithin, runIdIn } from "../../chat/parts.ts";
import { toUiMessages, UiMessageWriter } from "../../chat/ui-messages.ts";
import { type Route, type RouteCall, route } from "../http/route.ts";
import { Chat } from "./chat.ts";
import {
  agUiRequestSchema,
  approvalSchema,
  check,
  fromAgUiMessage,
  fromUiMessage,
  PAGE_TURNS,
  pageSchema,
  type UiPart,
  uiRequestSchema,
} from "./requests.ts";
import { streamAnswer } from "./stream.ts";

const UI_HEADERS = { "x-vercel-ai-ui-message-stream": "v1" };

type AgUiBody = z.output<typeof agUiRequestSchema>;

export const CHAT_ROUTES: readonly Route[] = [
  route(
    "POST /v1/ui/:agent",
    "Takes a message or answers from the AI SDK's `useChat`, and streams the reply as UI message chunks.",
    uiRequestSchema,
    serveUseChat,
    "text/event-stream",
  ),
  route(
    "GET /v1/ui/:agent/:chatId/stream",
    "Streams a chat's current reply from its start. An empty chat gets a 204.",
    z.looseObject({}),
    async (call) => {
      const followed = await chatOf(call).history.current();
      return followed
        ? streamAnswer(call, followed, new UiMessageWriter(), UI_HEADERS)
        : new Response(null, { status: 204 });
    },
    "text/event-stream",
  ),
  route(
    "GET /v1/ui/:agent/:chatId",
    "Gives a chat's latest turns as UI messages. `cursor` leads to older ones.",
    pageSchema,
    async (call) => {
      const { turns, cursor } = await chatOf(call).history.page(call.input.limit, call.input.cursor);
      return { messages: turns.flatMap(toUiMessages), cursor };
    },
    z.object({ messages: z.array(z.looseObject({ id: z.string() })), cursor: z.string().optional() }),
  ),
  route(
    "POST /v1/ui/:agent/:chatId/cancel",
    "Cancels a chat's current run, for a Stop button.",
    z.strictObject({}),
    async (call) => {
      const chat = chatOf(call);
      const run = await chat.history.latestAtWork();
      if (!run) throw new TroupeError("UNKNOWN_RUN", `The chat "${call.params.chatId}" has no run to cancel.`);
      return chat.cancel(run.id);
    },
  ),
  route(
    "POST /v1/ag-ui/:agent",
    "Takes an AG-UI run's input, and streams its events. With no messages, it gives the thread from the store.",
    agUiRequestSchema,
    serveAgUi,
    "text/event-stream",
  ),
];

function chatOf(call: RouteCall<unknown>): Chat {
  return new Chat(call, check(identifier, call.params.chatId, "chatId"));
}

async function serveUseChat(call: RouteCall<z.output<typeof uiRequestSchema>>): Promise<Response> {
  const { messages, messageId, trigger } = call.input;
  const chat = new Chat(call, call.input.id);
  // An approval may be for an earlier message, which `messageId` then names.
  const named = messages.findLastIndex(({ id }) => id === messageId && trigger !== "regenerate-message");
  const index = named < 0 ? messages.length - 1 : named;
  const { id, role, parts } = messages[index] as (typeof messages)[number];
  if (role === "system")
    throw new TroupeError("INVALID_REQUEST", `The request's messages[${index}].role must be "user" or "assistant".`);
  if (role === "user") {
    const followed = await chat.send(fromUiMessage(id, parts, `messages[${index}]`), trigger === "regenerate-message");
    return streamAnswer(call, followed, new UiMessageWriter(), UI_HEADERS);
  }
  await chat.answer(id, (item, partId) => answerIn(parts, item, partId));
  return streamAnswer(call, { id }, new UiMessageWriter(parts), UI_HEADERS);
}

function answerIn(parts: readonly UiPart[], { id, kind }: Pending, partId: string): Answer | undefined {
  if (kind === "approval") {
    const answered = parts.find(({ state, approval }) => state === "approval-responded" && approval?.id === id);
    return answered && check(approvalSchema, answered.approval, "approval");
  }
  const part = parts.find(({ toolCallId }) => toolCallId === partId);
  if (part?.state === "output-error" && kind === "external") return { error: part.errorText ?? "" };
  if (part?.state !== "output-available") return undefined;
  if (kind === "input") return { values: part.output } as Answer;
  return kind === "external" ? { result: part.output } : undefined;
}

async function serveAgUi(call: RouteCall<AgUiBody>): Promise<Response> {
  const { threadId, runId, messages, forwardedProps } = call.input;
  const chat = new Chat(call, threadId);
  const answered = await answerAgUi(chat, call.input);
  if (messages.length === 0) {
    const history = (await chat.history.page(PAGE_TURNS)).turns.flatMap(toAgUiMessages);
    const writer = new AgUiWriter({ threadId, runId, messages: history, isHistory: true });
    const followed = await chat.history.current();
    if (!followed) writer.end();
    return streamAnswer(call, followed, writer);
  }

  const writer = new AgUiWriter({ threadId, runId, messages });
  const index = messages.findLastIndex(({ role }) => role === "user");
  const last = messages[index];
  if (answered && index < messages.length - 1) return streamAnswer(call, { id: answered }, writer);
  if (!last) throw new TroupeError("INVALID_REQUEST", "The request's messages must have one from the user.");
  const message = fromAgUiMessage(last.id, last.content, `messages[${index}]`);
  return streamAnswer(call, await chat.send(message, forwardedProps?.regenerate ?? false), writer);
}

/** Passes on the answers to interrupts, and the results of client-side tools. Gives the last run that they are for. */
async function answerAgUi(chat: Chat, { messages, resume = [] }: AgUiBody): Promise<string | undefined> {
  const since = messages.findLastIndex(({ role }) => role === "user");
  const results = messages.slice(since + 1).filter(({ role }) => role === "tool");
  const ids = [...results.map(({ toolCallId }) => toolCallId ?? ""), ...resume.map(({ interruptId }) => interruptId)];
  const runs = [...new Set(ids.flatMap((id) => runIdIn(id) ?? []))];
  for (const run of runs) {
    let isAbandoned = false;
    await chat.answer(run, ({ id, kind }, partId) => {
      if (kind === "external") {
        const result = results.find(({ toolCallId }) => toolCallId === partId);
        return result && (result.error === undefined ? { result: result.content } : { error: result.error });
      }
      const index = resume.findIndex(({ interruptId }) => interruptId === idWithin(run, id));
      const { status, payload } = resume[index] ?? {};
      isAbandoned ||= status === "cancelled";
      if (status !== "resolved") return undefined;
      if (kind === "approval") return check(approvalSchema, payload, `resume[${index}].payload`);
      return (kind === "input" ? { values: payload } : payload) as Answer;
    });
    if (isAbandoned) await chat.cancel(run);
  }
  return runs.at(-1);
}
