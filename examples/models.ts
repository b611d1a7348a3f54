import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { addProvider, agent, aiSdkModel, createRuntime, type Model, memoryStore, openai, providerModel } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

// #region choose
agent({ name: "plain", model: "groq/openai/gpt-oss-120b" });
agent({ name: "tuned", model: providerModel("deepseek/deepseek-flash", { reasoningEffort: "low" }) });
agent({ name: "local", model: openai("qwen3", { baseURL: "http://localhost:8000/v1" }) });
// #endregion

// #region provider
addProvider("gateway", {
  baseURL: "http://localhost:4000/v1",
  baseURLVariable: "GATEWAY_BASE_URL",
  keyVariable: "GATEWAY_API_KEY",
  defaults: { strictOutput: false },
});
agent({ name: "routed", model: "gateway/fast" });
// #endregion

// #region ai-sdk
const studio = createOpenAICompatible({ name: "lmstudio", baseURL: "http://localhost:1234/v1" });
agent({ name: "direct", model: studio("qwen3") });
agent({ name: "cooler", model: aiSdkModel(studio("qwen3"), { settings: { temperature: 0 } }) });
// #endregion

// #region own
const counter: Model = {
  id: "local/counter",
  async generate({ messages }, { signal, onText }) {
    signal.throwIfAborted();
    const text = `I was sent ${messages.length} messages.`;
    onText(text);
    return { text, toolCalls: [], finishReason: "stop" };
  },
};
// #endregion

const model = scriptedModel(['{"order":"7","cents":1250}']);
// #region output
const reader = agent({ name: "reader", model, outputSchema: z.object({ order: z.string(), cents: z.int() }) });
const runtime = await createRuntime({ agents: [reader], store: memoryStore() });

const run = await runtime.run(reader, "What does this receipt come to?", {
  attachments: [{ url: "https://example.com/receipt.png", mediaType: "image/png" }],
});
if (run.status === "SUCCEEDED") console.log(run.output.cents / 100);
// #endregion
console.log(counter.id);
await runtime.close();
