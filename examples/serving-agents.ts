import OpenAI from "openai";
import { agent, createRuntime, memoryStore } from "troupe";
import { serve } from "troupe/server";
import { scriptedModel } from "troupe/testing";

const desk = agent({ name: "desk", model: scriptedModel(["Refunds take three days."]) });
const runtime = await createRuntime({ agents: [desk], store: memoryStore() });
const server = await serve(runtime);

const client = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: server.token });
const completion = await client.chat.completions.create(
  { model: "desk", messages: [{ role: "user", content: "How long does a refund take?" }] },
  { headers: { "Idempotency-Key": "ticket-7" } },
);
console.log(completion.choices[0]?.message.content);

await server.close();
await runtime.close();
