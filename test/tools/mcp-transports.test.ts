import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { auth } from "@modelcontextprotocol/sdk/client/auth.js";
import { ClientCredentialsProvider } from "@modelcontextprotocol/sdk/client/auth-extensions.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { agent } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { connect, deskWith, httpBank, stdioBank } from "../support/mcp.ts";
import { bank } from "../support/mcp-bank.mjs";
import { start } from "../support/world.ts";

async function listen(handle) {
  const server = createServer(handle);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

const sendJson = (response, body, status = 200) =>
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));

/** The bank on the older HTTP+SSE transport. */
async function sseBank(state) {
  const calls: string[] = [];
  const world = { sessions: new Map(), calls: () => calls, intercept: undefined, authorization: undefined };
  const origin = await listen(async (request, response) => {
    world.authorization = request.headers.authorization;
    if (request.method === "POST" && request.url === "/sse") return void response.writeHead(405).end();
    if (world.intercept?.(request, response)) return;
    if (request.method === "GET") {
      const transport = new SSEServerTransport("/messages", response);
      world.sessions.set(transport.sessionId, transport);
      return bank(state, (line) => calls.push(line)).connect(transport);
    }
    const transport = world.sessions.get(request.url.split("=")[1]);
    return transport ? transport.handlePostMessage(request, response) : void response.writeHead(404).end();
  });
  return Object.assign(world, { options: { name: "bank", url: `${origin}/sse` } });
}

/** Puts a bank behind an authorization server of its own. Only its latest token is good. */
async function protect(server) {
  const issuer = { issued: 0, good: "", seenHeaders: [] };
  const origin = await listen((request, response) => {
    issuer.seenHeaders.push(...Object.keys(request.headers));
    if (request.url === "/token") {
      issuer.good = `t${++issuer.issued}`;
      return sendJson(response, { access_token: issuer.good, token_type: "Bearer" });
    }
    const endpoints = { authorization_endpoint: `${origin}/login`, token_endpoint: `${origin}/token` };
    sendJson(response, { issuer: origin, ...endpoints, response_types_supported: ["code"] });
  });
  server.intercept = (request, response) => {
    if (request.url.startsWith("/.well-known"))
      return sendJson(response, { resource: server.options.url, authorization_servers: [origin] });
    const isGood = !issuer.refusesAll && request.headers.authorization === `Bearer ${issuer.good}`;
    return !isGood && response.writeHead(401).end();
  };
  return Object.assign(issuer, { origin });
}

describe.each([
  ["Streamable HTTP", httpBank],
  ["HTTP+SSE", sseBank],
])("%s", (_, serve) => {
  test("headers are asked for with each request, and a call without them is not a doubtful one", async () => {
    const server = await serve({ tools: ["pay"] });
    const headers = vi.fn(async () => ({ authorization: "Bearer old" }));
    const { call } = await deskWith(await connect({ ...server.options, headers }));
    headers.mockResolvedValue({ authorization: "Bearer new" });
    expect([await call("bank_pay"), server.authorization]).toEqual(["ran pay", "Bearer new"]);

    headers.mockRejectedValueOnce(new Error("The vault is sealed"));
    expect(await call("bank_pay")).toMatch(/did not run the call: The vault is sealed/);
    headers.mockResolvedValueOnce({ authorization: "secret\n" });
    expect(await call("bank_pay")).toMatch(/^(?!.*secret).*did not run the call.*one line of ASCII/);
    expect(server.calls()).toEqual(["pay"]);
  });

  test("a call that times out while it waits for its headers is never sent", async () => {
    const server = await serve({ tools: ["pay", "look"] });
    const headers = vi.fn(async () => ({}));
    const { call } = await deskWith(await connect({ ...server.options, headers, tools: { pay: { timeoutMs: 30 } } }));
    let release = (_) => {};
    headers.mockReturnValueOnce(new Promise((resolve) => (release = resolve)));
    await call("bank_pay");
    release({});
    await call("bank_look");
    expect(server.calls()).toEqual(["look"]);
  });

  test("an OAuth provider gets a token, and a new one when that expires", async () => {
    const server = await serve({ tools: ["pay"] });
    const issuer = await protect(server);
    const authProvider = new ClientCredentialsProvider({
      clientId: "a",
      clientSecret: "b",
      expectedIssuer: issuer.origin,
    });
    const { call } = await deskWith(await connect({ ...server.options, authProvider, headers: { "x-key": "k" } }));
    issuer.good = "expired";
    expect([await call("bank_pay"), issuer.issued]).toEqual(["ran pay", 2]);
    expect(issuer.seenHeaders).not.toContain("x-key");

    issuer.refusesAll = true;
    expect(await call("bank_pay")).toMatch(/did not run the call.*401/);
    await expect(connect({ ...server.options, authProvider })).rejects.toMatchObject({ code: "MCP_UNAVAILABLE" });
    expect(server.calls()).toEqual(["pay"]);
  });

  test("a login by a person is asked for, and then used", async () => {
    const server = await serve({ tools: ["pay"] });
    await protect(server);
    const kept = {};
    const authProvider = {
      redirectUrl: "http://127.0.0.1/back",
      clientMetadata: { redirect_uris: ["http://127.0.0.1/back"] },
      clientInformation: () => ({ client_id: "desk" }),
      tokens: () => kept.tokens,
      saveTokens: (tokens) => void Object.assign(kept, { tokens }),
      codeVerifier: () => kept.verifier,
      saveCodeVerifier: (verifier) => void Object.assign(kept, { verifier }),
      redirectToAuthorization: vi.fn(),
    };
    await expect(connect({ ...server.options, authProvider })).rejects.toThrow("needs somebody to log in");
    expect(authProvider.redirectToAuthorization).toHaveBeenCalledOnce();
    await auth(authProvider, { serverUrl: server.options.url, authorizationCode: "code" });
    expect((await connect({ ...server.options, authProvider })).names()).toEqual(["bank_pay"]);
  });
});

test("on HTTP+SSE, a lost session is made anew, and a write that is cut off is not sent again", async () => {
  const server = await sseBank({ tools: ["pay", "hang"] });
  const { call } = await deskWith(await connect(server.options));
  server.sessions.clear();
  expect(await call("bank_pay")).toBe("ran pay");

  const outcome = call("bank_hang");
  await expect.poll(server.calls).toContain("hang");
  for (const session of server.sessions.values()) await session.close();
  expect([await outcome, await call("bank_pay")]).toEqual(["outcome_unknown", "ran pay"]);
  expect(server.calls().filter((line) => line === "hang")).toHaveLength(1);
});

test("a repeated cursor ends the list of tools", async () => {
  const server = await httpBank({ tools: ["a", "b", "c"], lastCursor: "2" });
  expect((await connect(server.options)).names()).toEqual(["bank_a", "bank_b", "bank_c"]);
});

test.each([
  [400, { error: { code: -32022, message: "Unsupported protocol version", data: { supported: ["2026-07-28"] } } }],
  [200, { error: { code: -32602, message: "No", data: { supported: ["2026-07-28"] } } }],
  [404, { error: { code: -32601, message: "Method not found" } }],
  [200, { result: { protocolVersion: "2026-07-28", capabilities: {}, serverInfo: { name: "s", version: "1" } } }],
])("a server of a newer revision is named as one (%#)", async (status, reply) => {
  const url = await listen((_, response) => sendJson(response, { jsonrpc: "2.0", id: 0, ...reply }, status));
  await expect(connect({ name: "new", url })).rejects.toThrow(/only a newer revision.*Troupe speaks 2025-11-25/);
});

describe("toolHealth()", () => {
  async function watching(options) {
    const model = scriptedModel(() => "Hello.");
    const desk = agent({ name: "desk", model, tools: [await connect(options)] });
    const runtime = await start({ agents: [desk], healthIntervalMs: 20 });
    const offered = async () => (await runtime.run(desk, "Hi")) && model.requests.at(-1).tools.map(({ name }) => name);
    return { offered, health: () => runtime.toolHealth()[0] };
  }

  test("follows a server down and up, and so does the offer", async () => {
    const server = await httpBank({ tools: ["pay"] });
    const { health, offered } = await watching(server.options);
    expect(health()).toMatchObject({ agent: "desk", tool: "bank_pay", status: "healthy" });
    server.stop();
    await expect.poll(health).toMatchObject({ status: "unhealthy", error: expect.stringContaining('server "bank"') });
    expect(await offered()).toEqual([]);
    await server.restart();
    await expect.poll(health).toMatchObject({ status: "healthy" });
    expect(await offered()).toEqual(["bank_pay"]);
  });

  test("a server that ignores pings is healthy", async () => {
    const url = await listen(async (request, response) => {
      const { id, method } = request.method === "POST" ? await json(request) : {};
      const serverInfo = { name: "s", version: "1" };
      const initialize = { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo };
      const result = { initialize, "tools/list": { tools: [{ name: "pay", inputSchema: {} }] } }[method];
      if (result) sendJson(response, { jsonrpc: "2.0", id, result });
      else response.writeHead(202).end();
    });
    expect((await watching({ name: "bank", url })).health().status).toBe("healthy");
  });

  test("a server on stdio is healthy until it is closed", async () => {
    const source = await connect(stdioBank({ tools: ["pay"] }).options);
    const desk = agent({ name: "desk", model: scriptedModel([]), tools: [source] });
    const runtime = await start({ agents: [desk], healthIntervalMs: 20 });
    expect(runtime.toolHealth()).toMatchObject([{ status: "healthy" }]);
    await source.close();
    await expect.poll(() => runtime.toolHealth()[0].error).toContain("has been closed");
  });
});
