import { isStepCount, ToolLoopAgent, tool } from "ai";
import { z } from "zod";
import { languageModel } from "./ai-model.mjs";

export async function agent({ system, tools, maxSteps, ...source }) {
  const agent = new ToolLoopAgent({
    model: await languageModel(source),
    instructions: system,
    tools: Object.fromEntries(
      tools.map((t) => [t.name, tool({ description: t.description, inputSchema: t.schema(z), execute: t.execute })]),
    ),
    stopWhen: isStepCount(maxSteps),
  });
  return {
    run: async (prompt) => (await agent.generate({ prompt })).text,
    async stream(prompt, onDelta) {
      for await (const delta of (await agent.stream({ prompt })).textStream) onDelta(delta);
    },
  };
}
