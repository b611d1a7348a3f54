import { HttpAgent } from "@ag-ui/client";
import { AbstractChat, DefaultChatTransport } from "ai";
import { agent, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

class Chat extends AbstractChat {}

/** The AI SDK's own client, with the state that React would keep for it. */
export function useChat(
  { url },
  user,
  { messages = [], id = "chat-1", agent = "desk", headers = {}, ...options } = {},
) {
  const state = {
    status: "ready",
    error: undefined,
    messages,
    snapshot: (value) => structuredClone(value),
    pushMessage: (message) => state.replaceMessage(state.messages.length, message),
    popMessage: () => state.messages.pop(),
    replaceMessage(index, message) {
      state.messages = state.messages.toSpliced(index, 1, structuredClone(message));
    },
  };
  const transport = new DefaultChatTransport({
    api: `${url}/v1/ui/${agent}`,
    headers: { authorization: `Bearer ${user}`, ...headers },
  });
  return new Chat({ id, state, transport, ...options });
}

export function agUi({ url }, user, text?, { id = "chat-1", agent = "desk", headers = {} } = {}) {
  return new HttpAgent({
    url: `${url}/v1/ag-ui/${agent}`,
    threadId: id,
    headers: { authorization: `Bearer ${user}`, ...headers },
    initialMessages: text ? [{ id: "m1", role: "user", content: text }] : [],
  });
}

/** A desk that looks an order up, refunds it and says so. */
export function chatDesk({ refund: refundOptions = {}, answer = "Refunded." as unknown, ...options } = {}) {
  const paid = [];
  const inputSchema = z.object({ order: z.number() });
  const lookUp = tool({
    name: "look_up",
    description: "Look up.",
    effect: "read",
    inputSchema,
    execute({ order }, { progress }) {
      progress({ message: "Searching" });
      return { order, total: 40 };
    },
  });
  const execute = ({ order }) => paid.push(order) && { paid: true };
  const refund = tool({ name: "refund", description: "Refund.", inputSchema, execute, ...refundOptions });
  const model = scriptedModel([
    { reasoning: "Find it.", deltas: ["Let me ", "look."], toolCalls: [{ name: "look_up", args: { order: 7 } }] },
    { text: "Found it.", toolCalls: [{ name: "refund", args: { order: 7 } }] },
    answer,
  ]);
  return { paid, desk: agent({ name: "desk", model, tools: [lookUp, refund], ...options }) };
}

/** A reply that stops after its first words until it is let go. */
export function heldReply(first, rest) {
  let release = () => {};
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  async function reply(_, { onText }) {
    onText(first);
    await released;
    return { text: first + rest, deltas: [rest] };
  }
  return { reply, release };
}

export const plain = (value) => JSON.parse(JSON.stringify(value));

/** No chunk can say that an approval was given, so only the browser that gave it and history know. */
export const comparable = (messages) =>
  JSON.parse(JSON.stringify(messages, (key, value) => (key === "approval" ? value?.id : value)));

export const FOLLOW = { "troupe-follow": "true" };
