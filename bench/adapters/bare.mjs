// The floor: a hand-written loop on the `openai` client.
import OpenAI from "openai";
import { z } from "zod";
import { chatMessage, seenInChat } from "../script.mjs";

const fake = (model) => ({
  async create(body) {
    const r = await model(seenInChat(body));
    if (!body.stream) return { choices: [{ message: chatMessage(r) }] };
    return (async function* () {
      for (const content of r.deltas) yield { choices: [{ delta: { content } }] };
    })();
  },
});

export function agent({ system, tools, model, baseURL, maxSteps }) {
  const api = baseURL ? new OpenAI({ baseURL, apiKey: "none" }).chat.completions : fake(model);
  const byName = new Map(tools.map((t) => [t.name, { ...t, schema: t.schema(z) }]));
  const defs = [...byName.values()].map(({ name, description, schema }) => ({
    type: "function",
    function: { name, description, parameters: z.toJSONSchema(schema) },
  }));
  const start = (content) => [
    { role: "system", content: system },
    { role: "user", content },
  ];
  return {
    async run(prompt) {
      const messages = start(prompt);
      for (let step = 0; step < maxSteps; step++) {
        const { message } = (await api.create({ model: "mock", messages, tools: defs })).choices[0];
        messages.push(message);
        if (!message.tool_calls) return message.content;
        for (const { id, function: fn } of message.tool_calls) {
          const { schema, execute } = byName.get(fn.name);
          messages.push({
            role: "tool",
            tool_call_id: id,
            content: await execute(schema.parse(JSON.parse(fn.arguments))),
          });
        }
      }
    },
    async stream(prompt, onDelta) {
      for await (const chunk of await api.create({ model: "mock", messages: start(prompt), stream: true }))
        onDelta(chunk.choices[0].delta.content);
    },
  };
}
