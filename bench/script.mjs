// The scripted conversation, shared by the in-process fake model and the HTTP mock.
// Each tool call's argument comes from the previous tool result, and the answer from the last
// result and the history's length, so a peer that drops or skips anything answers wrongly.
import { createHash } from "node:crypto";

export const SYSTEM = "You are a helpful assistant.";
export const PROMPT = "Count for me.";
export const answer = (turns, tools) => `value=${turns} results=${turns} tools=${tools}`;

/** @param seen what the peer sent: {results: tool results in history, last: text of the last, tools: tools offered} */
export function reply(turns, { results, last, tools }) {
  const n = results ? parseInt(last, 10) : 0;
  if (results >= turns) return { text: `value=${n} results=${results} tools=${tools}` };
  return { call: { id: `call_${results}`, name: `tool_${results % tools}`, args: { n, note: "add one" } } };
}

export function makeTools(count, onExecute, resultBytes = 0) {
  const pads = []; // different every turn, so that deduplication cannot flatter a store
  const pad = (n) =>
    (pads[n] ??= createHash("shake256", { outputLength: resultBytes * 0.75 })
      .update(`${n}`)
      .digest("base64"));
  return Array.from({ length: count }, (_, i) => ({
    name: `tool_${i}`,
    description: `Adds one to n (variant ${i}).`,
    schema: (z) => z.object({ n: z.number(), note: z.string() }),
    async execute({ n }) {
      onExecute();
      return `${n + 1} ${resultBytes ? pad(n) : "ok"}`;
    },
  }));
}

// The same in Chat Completions terms.
export function seenInChat({ messages, tools = [] }) {
  const results = messages.filter((m) => m.role === "tool");
  const content = results.at(-1)?.content;
  return { results: results.length, last: content?.[0]?.text ?? content, tools: tools.length };
}

export const chatMessage = ({ text, call }) =>
  call
    ? {
        role: "assistant",
        content: null,
        tool_calls: [
          {
            index: 0,
            id: call.id,
            type: "function",
            function: { name: call.name, arguments: JSON.stringify(call.args) },
          },
        ],
      }
    : { role: "assistant", content: text };
