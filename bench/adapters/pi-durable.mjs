// pi's durable harness on its SQLite storage (WAL, synchronous = NORMAL). It pins an older pi-ai, hence the alias.
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import { AssistantEntry, createRegistry, defineExtension, defineTool, Harness } from "@earendil-works/pi-durable";
import { SqliteStorage } from "@earendil-works/pi-durable/storage/sqlite";
import { openNodeSqliteDatabase } from "@earendil-works/pi-durable/storage/sqlite/node";
import { createAssistantMessageEventStream, getCurrentSystemMessage } from "pi-ai-of-durable";
import { createModels, createProvider } from "pi-ai-of-durable/models";
import { assistantMessage, modelAt, seenIn } from "./pi-model.mjs";

const parameters = {
  type: "object",
  properties: { n: { type: "number" }, note: { type: "string" } },
  required: ["n", "note"],
};

const fake =
  (model) =>
  (target, { messages }) => {
    const stream = createAssistantMessageEventStream();
    model(seenIn(messages, getCurrentSystemMessage(messages))).then((reply) => {
      const message = assistantMessage(target, reply);
      stream.push({ type: "start", partial: message });
      stream.push({ type: "done", reason: message.stopReason, message });
    });
    return stream;
  };

export async function agent({ system, tools, model, baseURL, dir }) {
  const streamSimple = baseURL ? (await import("pi-ai-of-durable/api/openai-completions")).streamSimple : fake(model);
  const models = createModels();
  models.setProvider(
    createProvider({
      id: "mock",
      auth: { apiKey: { name: "mock", resolve: async () => ({ auth: { apiKey: "none" } }) } },
      api: { stream: streamSimple, streamSimple },
      models: [modelAt(baseURL)],
    }),
  );
  const registry = createRegistry();
  registry.install(
    defineExtension({
      name: "bench",
      tools: tools.map(({ name, description, execute }) =>
        defineTool({
          name,
          description,
          parameters,
          execute: async (args) => ({ output: [{ type: "text", text: await execute(args) }] }),
        }),
      ),
    }),
  );
  const database = await openNodeSqliteDatabase(`${dir}/pi.sqlite`);
  const harness = await Harness.open(await SqliteStorage.open(database), { models, registry }, context);
  const agent = { model: { provider: "mock", modelId: "mock" }, instructions: system };
  return {
    async run(content) {
      const conversation = await harness.createConversation({ ownership: { kind: "ownerless" }, agent }, context);
      const settled = await (await conversation.submit({ type: "input", content }, context)).wait(context);
      if (settled.status !== "done") return JSON.stringify(settled);
      return (await conversation.commit((tx) => tx.entry(AssistantEntry, settled.answer), context)).model[0].content[0]
        .text;
    },
    pragma: async (name) => Object.values(await database.get(`pragma ${name}`))[0],
  };
}
