import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, AIMessageChunk } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import { Annotation, END, MemorySaver, MessagesDeltaValue, START, StateGraph, StateSchema } from "@langchain/langgraph";
import { createAgent, tool } from "langchain";
import { z } from "zod";

class Fake extends BaseChatModel {
  #model;
  #tools;
  constructor(model, tools = 0) {
    super({});
    this.#model = model;
    this.#tools = tools;
  }
  _llmType() {
    return "fake";
  }
  bindTools(tools) {
    return new Fake(this.#model, tools.length);
  }
  #ask(messages) {
    const results = messages.filter((m) => m.type === "tool");
    return this.#model({ results: results.length, last: results.at(-1)?.content, tools: this.#tools });
  }
  async _generate(messages) {
    const { call, text = "" } = await this.#ask(messages);
    return {
      generations: [
        { text, message: new AIMessage({ content: text, tool_calls: call ? [{ type: "tool_call", ...call }] : [] }) },
      ],
    };
  }
  async *_streamResponseChunks(messages, _options, runManager) {
    for (const text of (await this.#ask(messages)).deltas) {
      const chunk = new ChatGenerationChunk({ text, message: new AIMessageChunk({ content: text }) });
      yield chunk;
      await runManager?.handleLLMNewToken(text, undefined, undefined, undefined, undefined, { chunk });
    }
  }
}

async function persistence({ store, dir }, recursionLimit) {
  if (!store) return { config: () => ({ recursionLimit }) };
  const config = () => ({ recursionLimit, durability: "sync", configurable: { thread_id: crypto.randomUUID() } });
  if (store === "memory") return { config, checkpointer: new MemorySaver() };
  const { SqliteSaver } = await import("@langchain/langgraph-checkpoint-sqlite");
  const checkpointer = SqliteSaver.fromConnString(`${dir}/bench.db`);
  return { config, checkpointer, pragma: (name) => checkpointer.db.pragma(name, { simple: true }) };
}

export async function agent({ system, tools, model, baseURL, maxSteps, delta, ...where }) {
  const { checkpointer, config, pragma } = await persistence(where, 2 * maxSteps);
  const agent = createAgent({
    model: baseURL
      ? new (await import("@langchain/openai")).ChatOpenAICompletions({
          model: "mock",
          apiKey: "none",
          configuration: { baseURL },
        })
      : new Fake(model),
    systemPrompt: system,
    tools: tools.map((t) => tool(t.execute, { name: t.name, description: t.description, schema: t.schema(z) })),
    stateSchema: delta ? new StateSchema({ messages: MessagesDeltaValue }) : undefined,
    checkpointer,
  });
  const input = (content) => ({ messages: [{ role: "user", content }] });
  return {
    pragma,
    run: async (prompt) => (await agent.invoke(input(prompt), config())).messages.at(-1).content,
    async stream(prompt, onDelta) {
      for await (const [chunk] of await agent.stream(input(prompt), { ...config(), streamMode: "messages" }))
        onDelta(chunk.content);
    },
  };
}

export async function graph({ shape, size, node, ...where }) {
  const { checkpointer, config, pragma } = await persistence(where, size + 5);
  const g = new StateGraph(Annotation.Root({ sum: Annotation({ reducer: (a, b) => a + b, default: () => 0 }) }));
  const ids = Array.from({ length: size }, (_, i) => `n${i}`);
  for (const id of ids) g.addNode(id, async () => ({ sum: node() }));
  if (shape === "chain") {
    for (const [index, to] of [...ids, END].entries()) g.addEdge(ids[index - 1] ?? START, to);
  } else {
    g.addNode("join", () => ({})).addEdge("join", END);
    for (const id of ids) g.addEdge(START, id).addEdge(id, "join");
  }
  const app = g.compile({ checkpointer });
  return { pragma, run: async () => (await app.invoke({ sum: 0 }, config())).sum };
}
