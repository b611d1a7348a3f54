// Scripted OpenAI Chat Completions server (4 tool calls, then the answer). Forked by run.mjs.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { chatMessage, reply, seenInChat } from "./script.mjs";

const usage = { prompt_tokens: 1, completion_tokens: 1, total_tokens: 2 };
let id = 0;

const server = createServer(async (req, res) => {
  const body = await json(req);
  const message = chatMessage(reply(4, seenInChat(body)));
  const finish_reason = message.tool_calls ? "tool_calls" : "stop";
  const head = { id: `chatcmpl-${id++}`, created: 1, model: body.model };
  res.setHeader("content-type", body.stream ? "text/event-stream" : "application/json");
  if (!body.stream)
    return res.end(
      JSON.stringify({ ...head, object: "chat.completion", choices: [{ index: 0, message, finish_reason }], usage }),
    );
  const chunk = (choice, more) =>
    `data: ${JSON.stringify({ ...head, object: "chat.completion.chunk", choices: [{ index: 0, ...choice }], ...more })}\n\n`;
  res.end(`${chunk({ delta: message }) + chunk({ delta: {}, finish_reason }, { usage })}data: [DONE]\n\n`);
});
server.listen(0, "127.0.0.1", async () => {
  const url = `http://127.0.0.1:${server.address().port}/v1`;
  for (let i = 0; i < 1000; i++) {
    // warm up, so that the first peer does not meet a cold server
    await (
      await fetch(url, { method: "POST", body: JSON.stringify({ messages: [], tools: [{}], stream: i % 2 }) })
    ).text();
  }
  process.send(url);
});
process.on("disconnect", () => process.exit());
