// #region output
import { agent, createRuntime, openai, providerModel } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const models = {
  named: "groq/openai/gpt-oss-120b",
  tuned: providerModel("deepseek/deepseek-flash", { reasoningEffort: "low" }),
  local: openai("qwen3", { baseURL: "http://localhost:8000/v1" }),
  scripted: scriptedModel(['{"cents":1250}']),
};
const reader = agent({ name: "reader", model: models.scripted, outputSchema: z.object({ cents: z.int() }) });

const runtime = await createRuntime({ agents: [reader] });
const run = await runtime.run(reader, "What does this receipt come to?", {
  attachments: [{ url: "https://example.com/receipt.png", mediaType: "image/png" }],
});
if (run.status === "SUCCEEDED") console.log(run.output.cents); // 1250

// #endregion

// #region own
import type { Model } from "troupe";

export const counter: Model = {
  id: "local/counter",
  async generate({ messages }, { onText }) {
    const text = `I was sent ${messages.length} messages.`;
    onText(text);
    return { text, toolCalls: [], finishReason: "stop" };
  },
};
// #endregion
