import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { connect, deskWith } from "../support/mcp.ts";

const ID = "1234567890123456789";

/** A server that never parses arguments, as one in Go would not round them: `echo` gives their text back as its result. */
function answer(line) {
  const { id, method, params } = JSON.parse(line);
  const integer = '{"type":"integer","maximum":9223372036854775807}';
  const fields = `"id":${integer},"ids":{"type":"array","items":${integer}},"name":{"type":"string"}`;
  const schema = `{"type":"object","properties":{${fields}}}`;
  const args = /"arguments":(\{.*?\})/.exec(line)?.[1];
  const content = params?.arguments?.say ? [{ type: "text", text: params.arguments.say === "same" ? args : "Hi" }] : [];
  const result = {
    initialize: '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"a","version":"1"}}',
    "tools/list": `{"tools":[{"name":"echo","inputSchema":${schema},"outputSchema":${schema}}]}`,
    "tools/call": `{"content":${JSON.stringify(content)},"structuredContent":${args}}`,
  }[method];
  return id === undefined ? "" : `{"jsonrpc":"2.0","id":${id},"result":${result ?? "{}"}}\n`;
}

async function overHttp(type, frame) {
  const server = createServer(async (request, response) => {
    if (request.method !== "POST") return void response.writeHead(405).end();
    const reply = answer(await text(request));
    if (!reply) return void response.writeHead(202).end();
    response.writeHead(200, { "content-type": type });
    for (const piece of frame(reply).match(/.{1,7}/gs)) await new Promise((done) => response.write(piece, done));
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}` };
}

const script = `${answer}; readline.createInterface(process.stdin).on("line", (line) => process.stdout.write(answer(line)))`;

describe.each([
  ["stdio", () => ({ command: process.execPath, args: ["-e", script] })],
  ["HTTP with JSON", () => overHttp("application/json", (json) => json)],
  ["HTTP with events", () => overHttp("text/event-stream", (json) => `data: ${json}\n`)],
])("over %s", (_, serve) => {
  test("a 64-bit integer keeps its digits, to the server and back", async () => {
    const { call } = await deskWith(await connect({ name: "ids", ...(await serve()) }));
    const args = { id: ID, ids: [7, `-${ID}`, ID], name: ID };

    expect(JSON.parse(await call("ids_echo", args))).toEqual(args);
    expect(await call("ids_echo", { ...args, say: "same" })).toBe(
      `{"id":${ID},"ids":[7,-${ID},${ID}],"name":"${ID}","say":"same"}`,
    );
    expect(await call("ids_echo", { id: ID, say: "other" })).toBe(`Hi\n{"id":"${ID}","say":"other"}`);
    for (const id of ["7", `${ID}x`, `${ID}0`]) expect(await call("ids_echo", { id })).toMatch(/^Error.*\bid\b/s);
  });
});

test("a call with a 64-bit integer can wait for approval", async () => {
  const options = { name: "ids", command: process.execPath, args: ["-e", script], needsApproval: true };
  const { run, runtime, result } = await deskWith(await connect(options));
  const { id, pending } = await run("ids_echo", { id: ID });
  await runtime.resume(id, { [pending[0].id]: { approve: true } });

  expect(result()).toBe(`{"id":"${ID}"}`);
});
