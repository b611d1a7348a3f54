import OpenAI from "openai";
import { agent, createRuntime } from "troupe";
import { serve } from "troupe/server";
import { scriptedModel } from "troupe/testing";

const desk = agent({ name: "desk", model: scriptedModel(["Three days."]) });
const server = await serve(await createRuntime({ agents: [desk] }));

const client = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: server.token });
const { choices } = await client.chat.completions.create({
  model: "desk",
  messages: [{ role: "user", content: "How long does a refund take?" }],
});
console.log(choices[0].message.content); // Three days.
await server.close();
