import type { Message } from "../models/model.ts";
import { toText } from "../tools/result.ts";
import type { AgentStep } from "./state.ts";

export const buildPrompt: AgentStep = {
  name: "build_prompt",
  derived: true,
  async run({ agent, runId, input, userId, scopes, metadata }) {
    const { instructions } = agent;
    const system =
      typeof instructions === "function"
        ? await instructions({ runId, input, userId, scopes, metadata })
        : instructions;
    const messages: Message[] = system ? [{ role: "system", content: system }] : [];
    messages.push({ role: "user", content: toText(input).text });
    return { messages };
  },
};
