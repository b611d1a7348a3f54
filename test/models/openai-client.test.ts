import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { inspect } from "node:util";
import { gzipSync } from "node:zlib";
import { AzureOpenAI, OpenAI } from "openai";
import { openai, openaiEmbedder, providerModel } from "troupe";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { ask } from "../support/ask.ts";
import { certificate } from "../support/certificate.ts";
import { project } from "../support/cli.ts";
import { chunk, event, mockOpenAI } from "../support/mock-openai.ts";

afterEach(() => vi.unstubAllEnvs());

test("an Azure client's identity, deployment and API version are used", async () => {
  const { baseURL, requests } = await mockOpenAI("Hi.");
  let tokens = 0;
  const azureADTokenProvider = async () => `token-${++tokens}`;
  const client = new AzureOpenAI({ endpoint: new URL(baseURL).origin, apiVersion: "2026-01-01", azureADTokenProvider });
  const model = openai("desk-eu", { client, headers: { "x-team": "refunds" } });
  expect([(await ask(model)).text, (await ask(model)).text]).toEqual(["Hi.", "Hi."]);
  expect(requests[1]).toMatchObject({
    url: "/openai/deployments/desk-eu/chat/completions?api-version=2026-01-01",
    headers: { authorization: "Bearer token-2", "x-team": "refunds" },
  });
});

test("a user's client makes one attempt, and its errors are classified and hold no key", async () => {
  const apiKey = "sk-of-the-gateway";
  const body = { error: { message: `Too fast, ${apiKey}` } };
  const { baseURL, requests } = await mockOpenAI({ status: 429, headers: { "retry-after": "2" }, body });
  vi.stubEnv("OPENAI_API_KEY", "sk-not-for-the-gateway");
  const model = openai("m", { client: new OpenAI({ baseURL, apiKey }) });
  const error = await ask(model).catch((error) => error);
  expect(error).toMatchObject({ code: "MODEL_RATE_LIMIT", retryAfterMs: 2000 });
  expect(requests.map(({ headers }) => headers.authorization)).toEqual([`Bearer ${apiKey}`]);
  expect(inspect([model, error], { depth: null })).not.toContain(apiKey);
});

test("a user's client keeps the model's time limit after the headers have come", async () => {
  const { baseURL } = await mockOpenAI({ chunks: [chunk({ content: "Half" })], end: "hang" });
  const model = openai("m", { client: new OpenAI({ baseURL, apiKey: "k" }), idleTimeoutMs: 100 });
  await expect(ask(model)).rejects.toMatchObject({ code: "MODEL_TIMEOUT" });
});

test("embeddings go through a user's client too", async () => {
  const { baseURL } = await mockOpenAI({ body: { data: [{ embedding: [1, 0] }] } });
  const embedder = openaiEmbedder("e", { client: new OpenAI({ baseURL, apiKey: "k" }) });
  expect(await embedder.embed(["a"], { signal: new AbortController().signal })).toEqual([[1, 0]]);
});

test("a client cannot be given a second address", () => {
  const client = new OpenAI({ baseURL: "http://127.0.0.1/v1", apiKey: "k" });
  expect(() => openai("m", { client, baseURL: "http://127.0.0.1/v2" })).toThrow("baseURL cannot be used with client");
});

test("what the environment holds for OpenAI's client reaches no other provider", async () => {
  const { baseURL, requests } = await mockOpenAI("Hi.");
  for (const name of ["API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"]) vi.stubEnv(`OPENAI_${name}`, "not-for-others");
  vi.stubEnv("OPENAI_CUSTOM_HEADERS", "x-secret: not-for-others");
  await ask(providerModel("ollama/m", { baseURL }));
  expect(JSON.stringify(requests)).not.toContain("not-for-others");
});

const zipped = (status, type, text) => (_, response) =>
  void response.writeHead(status, { "content-type": type, "content-encoding": "gzip" }).end(gzipSync(text));

test("a reply, a stream and an error are read through gzip, and the size limit counts what is unpacked", async () => {
  const reply = (content) => JSON.stringify({ choices: [{ message: { content }, finish_reason: "stop" }] });
  const { baseURL, requests } = await mockOpenAI([
    zipped(200, "application/json", reply("Grüße")),
    zipped(200, "text/event-stream", event(chunk({ content: "Grüße" }, "stop"))),
    zipped(400, "application/json", '{"message":"Not today"}'),
    zipped(200, "application/json", reply("a".repeat(5000))),
  ]);
  const model = openai("m", { baseURL, maxResponseBytes: 1000 });
  expect([(await ask(model)).text, (await ask(model, { stream: true })).text]).toEqual(["Grüße", "Grüße"]);
  await expect(ask(model)).rejects.toThrow("Not today");
  await expect(ask(model)).rejects.toThrow("maxResponseBytes");
  expect(requests[0].headers["accept-encoding"]).toBe("gzip");
});

/** Gives the list of the addresses that it is asked to open tunnels to. */
async function proxyIn(variable) {
  const tunnels = [];
  const server = createServer().on("connect", ({ url }, socket) => {
    tunnels.push(url);
    const far = connect(Number(url.split(":")[1]), "127.0.0.1", () => socket.write("HTTP/1.1 200 OK\r\n\r\n"));
    for (const each of [socket, far]) each.on("error", () => {});
    socket.pipe(far).pipe(socket);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  for (const name of ["http_proxy", "https_proxy", "no_proxy", "NO_PROXY"]) vi.stubEnv(name, undefined);
  vi.stubEnv(variable, `http://127.0.0.1:${server.address().port}`);
  return tunnels;
}

test("HTTPS_PROXY is used, and the provider's certificate is still checked", async () => {
  const { baseURL, requests } = await mockOpenAI("Hi.", certificate());
  const tunnels = await proxyIn("HTTPS_PROXY");
  await expect(ask(openai("m", { baseURL }))).rejects.toThrow("certificate");
  expect([tunnels, requests]).toEqual([[new URL(baseURL).host], []]);
});

test("a stream comes through a proxy, unless NO_PROXY names its server", async () => {
  const { baseURL } = await mockOpenAI("Hi there.");
  const tunnels = await proxyIn("HTTP_PROXY");
  expect((await ask(openai("m", { baseURL }), { stream: true })).text).toBe("Hi there.");
  vi.stubEnv("NO_PROXY", "127.0.0.1");
  expect((await ask(openai("m", { baseURL }))).text).toBe("Hi there.");
  expect(tunnels).toHaveLength(1);
});

test("a model call does not load Node's fetch, which would slow every start", async () => {
  const { baseURL } = await mockOpenAI("Hi.");
  const script = `import { agent, createRuntime, memoryStore, openai } from "troupe";
    const model = openai("m", { baseURL: ${JSON.stringify(baseURL)} });
    const runtime = await createRuntime({ agents: [agent({ name: "a", model })], store: memoryStore() });
    const { output } = await runtime.run("a", "Go");
    console.log(output, process.moduleLoadList.filter((name) => name.includes("undici")));`;
  const { stdout } = await project({ "main.mjs": script }).shell(`"${process.execPath}" main.mjs`);
  expect(stdout).toBe("Hi. []\n");
});
