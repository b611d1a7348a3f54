// The scripted model in pi's terms, for both of its adapters.
const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
const usage = { ...cost, input: 1, output: 1, totalTokens: 2, cost: { ...cost, total: 0 } };

export const modelAt = (baseUrl) => ({
  id: "mock",
  name: "mock",
  api: "openai-completions",
  provider: "mock",
  baseUrl,
  reasoning: false,
  input: ["text"],
  cost,
  contextWindow: 1e6,
  maxTokens: 4096,
});

export function seenIn(messages, system) {
  const results = messages.filter((m) => m.role === "toolResult");
  return { results: results.length, last: results.at(-1)?.content[0].text, tools: system.toolsAdded?.length ?? 0 };
}

export const assistantMessage = ({ api, provider, id }, { call, text }) => ({
  role: "assistant",
  content: [call ? { type: "toolCall", id: call.id, name: call.name, arguments: call.args } : { type: "text", text }],
  api,
  provider,
  model: id,
  usage,
  stopReason: call ? "toolUse" : "stop",
  timestamp: Date.now(),
});
