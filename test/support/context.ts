import { estimateTokenCount } from "tokenx";
import { agent, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";
import { start } from "./world.ts";

export const words = (count, word = "word") => `${word} `.repeat(count);

export const tokensIn = ({ messages, tools }) =>
  messages
    .flatMap(({ content, toolCalls = [] }) => [content, ...toolCalls.flatMap((call) => [call.name, call.arguments])])
    .concat(tools.length > 0 ? JSON.stringify(tools) : [])
    .reduce((sum, text) => sum + estimateTokenCount(text), 4 * messages.length);

export const textIn = ({ messages }) => messages.map(({ content }) => content).join("\n");

export const asksForSummary = ({ messages }) => messages[0].content.startsWith("Summarise this conversation");

export const summaryOf = (summary, keyPassages = []) => JSON.stringify({ summary, keyPassages });

export const read = (execute = ({ size }) => words(size)) =>
  tool({ name: "read", description: "Read.", effect: "read", inputSchema: z.object({ size: z.number() }), execute });

/** Reads once in each turn, and again whenever it cannot see the result. */
export const readsOnce =
  (size) =>
  ({ messages }) =>
    messages.at(-1).role === "tool" ? "Done." : { toolCalls: [{ name: "read", args: { size } }] };

/** An agent on a runtime of its own, with a way to talk to it in one session. */
export async function chatting(script, options = {}, runtimeOptions = {}) {
  const model = scriptedModel(script);
  const desk = agent({ name: "desk", model, tools: [read()], ...options });
  const runtime = await start({ agents: [desk], ...runtimeOptions });
  const say = (text, more = {}) => runtime.run(desk, text, { sessionId: "s", userId: "u", ...more });
  return { model, desk, runtime, say };
}

/** The share of the requests that begin with the whole of the one before, as a provider's cache needs. */
export function shareExtending(requests) {
  const texts = requests.map(({ tools, messages }) => JSON.stringify([tools, ...messages]).slice(0, -1));
  return texts.filter((text, index) => index > 0 && text.startsWith(texts[index - 1])).length / (texts.length - 1);
}
