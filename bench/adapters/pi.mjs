// pi takes its own JSON Schema builders rather than zod, always streams, and has one Agent per conversation.
import { Agent } from "@earendil-works/pi-agent-core";
import { createAssistantMessageEventStream, getCurrentSystemMessage } from "@earendil-works/pi-ai";
import { num, obj, str } from "@earendil-works/pi-schema";
import { assistantMessage, modelAt, seenIn } from "./pi-model.mjs";

const fake =
  (model) =>
  async (target, { messages }) => {
    const reply = await model(seenIn(messages, getCurrentSystemMessage(messages)));
    const { call, text, deltas = [text] } = reply;
    const partial = assistantMessage(target, reply);
    const stream = createAssistantMessageEventStream();
    stream.push({ type: "start", partial });
    stream.push({ type: call ? "toolcall_start" : "text_start", contentIndex: 0, partial });
    if (!call) for (const delta of deltas) stream.push({ type: "text_delta", contentIndex: 0, delta, partial });
    stream.push(
      call
        ? { type: "toolcall_end", contentIndex: 0, toolCall: partial.content[0], partial }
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
      model: modelAt(baseURL),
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
