// AI SDK LanguageModelV4 for the ai and mastra adapters. (ai/test's mock keeps every call, which would skew memory.)
const usage = { inputTokens: { total: 1 }, outputTokens: { total: 1 } };

export async function languageModel({ model, baseURL }) {
  if (baseURL) return (await import("@ai-sdk/openai")).createOpenAI({ baseURL, apiKey: "none" }).chat("mock");
  async function ask({ prompt, tools = [] }) {
    const results = prompt.flatMap((m) => (m.role === "tool" ? m.content : []));
    const {
      call,
      text,
      deltas = [text],
    } = await model({ results: results.length, last: results.at(-1)?.output.value, tools: tools.length });
    const toolCall = call && {
      type: "tool-call",
      toolCallId: call.id,
      toolName: call.name,
      input: JSON.stringify(call.args),
    };
    return { toolCall, text, deltas, finishReason: { unified: call ? "tool-calls" : "stop" } };
  }
  function* parts({ toolCall, deltas, finishReason }) {
    yield { type: "stream-start", warnings: [] };
    if (toolCall) yield toolCall;
    else {
      yield { type: "text-start", id: "t" };
      for (const delta of deltas) yield { type: "text-delta", id: "t", delta };
      yield { type: "text-end", id: "t" };
    }
    yield { type: "finish", finishReason, usage };
  }
  return {
    specificationVersion: "v4",
    provider: "fake",
    modelId: "mock",
    supportedUrls: {},
    async doGenerate(options) {
      const { toolCall, text, finishReason } = await ask(options);
      return { content: [toolCall ?? { type: "text", text }], finishReason, usage, warnings: [] };
    },
    doStream: async (options) => ({ stream: ReadableStream.from(parts(await ask(options))) }),
  };
}
