import type { Message } from "../models/model.ts";
import { toText } from "../tools/result.ts";
import { type AgentStep, infoOf } from "./state.ts";

export const buildPrompt: AgentStep = {
  name: "build_prompt",
  derived: true,
  async run(state) {
    const { instructions } = state.agent;
    const system = typeof instructions === "function" ? await instructions(infoOf(state)) : instructions;
    const messages: Message[] = system ? [{ role: "system", content: system }] : [];
    messages.push({ role: "user", content: toText(state.input).text });
    return { messages };
  },
};
