import { type AgentOptions, agent, type RuntimeOptions, type Tool } from "troupe";
import { type ScriptedModel, type ScriptedToolCall, scriptedModel } from "troupe/testing";
import { start } from "./world.ts";

/** The tool results in the model's latest request. */
export const resultsSeenBy = (model: ScriptedModel) =>
  (model.requests.at(-1)?.messages ?? []).flatMap((message) => (message.role === "tool" ? [message.content] : []));

/** An agent whose model makes these calls in one turn and then answers "Done.", on a runtime of its own. */
export async function calling(
  tools: Tool[],
  toolCalls: ScriptedToolCall[],
  options: Partial<AgentOptions> = {},
  runtimeOptions: RuntimeOptions = {},
) {
  const model = scriptedModel([{ toolCalls }, "Done."]);
  const desk = agent({ name: "desk", model, tools, ...options });
  const runtime = await start({ agents: [desk], ...runtimeOptions });
  return { model, desk, runtime, results: () => resultsSeenBy(model) };
}
