// pi takes its own JSON Schema builders rather than zod, always streams, and has one Agent per conversation.
import { Agent } from "@earendil-works/pi-agent-core";
import { createAssistantMessageEventStream, getCurrentSystemMessage } from "@earendil-works/pi-ai";
import { num, obj, str } from "@earendil-works/pi-schema";

const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
const usage = { ...cost, input: 1, output: 1, totalTokens: 2, cost: { ...cost, total: 0 } };

const fake =
  (model) =>
  async ({ api, provider, id }, { messages }) => {
    const results = messages.filter((m) => m.role === "toolResult");
    const tools = getCurrentSystemMessage(messages).toolsAdded?.length ?? 0;
    const {
      call,
      text,
      deltas = [text],
    } = await model({ results: results.length, last: results.at(-1)?.content[0].text, tools });
    const block = call
      ? { type: "toolCall", id: call.id, name: call.name, arguments: call.args }
      : { type: "text", text };
    const partial = {
      role: "assistant",
      content: [block],
      api,
      provider,
      model: id,
      usage,
      stopReason: call ? "toolUse" : "stop",
      timestamp: Date.now(),
    };
    const stream = createAssistantMessageEventStream();
    stream.push({ type: "start", partial });
    stream.push({ type: call ? "toolcall_start" : "text_start", contentIndex: 0, partial });
    if (!call) for (const delta of deltas) stream.push({ type: "text_delta", contentIndex: 0, delta, partial });
    stream.push(
      call
        ? { type: "toolcall_end", contentIndex: 0, toolCall: block, partial }
        : { type: "text_end", contentIndex: 0, content: text, partial },
    );
    stream.push({ type: "done", reason: partial.stopReason, message: partial });
    return stream;
  };

export async function agent({ system, tools, model, baseURL }) {
  const options = {
    streamFn: baseURL ? (await import("@earendil-works/pi-ai/api/openai-completions")).streamSimple : fake(model),
    getApiKey: () => "none",
    initialState: {
      systemPrompt: system,
      model: {
        id: "mock",
        name: "mock",
        api: "openai-completions",
        provider: "mock",
        baseUrl: baseURL,
        reasoning: false,
        input: ["text"],
        cost,
        contextWindow: 1e6,
        maxTokens: 4096,
      },
      tools: tools.map(({ name, description, execute }) => ({
        name,
        description,
        label: name,
        parameters: obj({ n: num(), note: str() }),
        execute: async (_id, args) => ({ content: [{ type: "text", text: await execute(args) }], details: {} }),
      })),
    },
  };
  return {
    async run(prompt) {
      const agent = new Agent(options);
      await agent.prompt(prompt);
      return agent.state.errorMessage ?? agent.state.messages.at(-1).content[0].text;
    },
    async stream(prompt, onDelta) {
      const agent = new Agent(options);
      agent.subscribe(({ assistantMessageEvent: e }) => {
        if (e?.type === "text_delta") onDelta(e.delta);
      });
      await agent.prompt(prompt);
    },
  };
}
