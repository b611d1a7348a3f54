// Uses what Troupe loads only on first use, which an install or a bundle could lack. It has no top-level await,
// so that it can be bundled as CommonJS too.
import { agent, createRuntime, openai, policy, rules } from "troupe";
import { mcp } from "troupe/mcp";
import { natsStore } from "troupe/nats";
import { postgresStore } from "troupe/postgres";
import { createApp } from "troupe/server";

function check(text, wanted) {
  if (!text.includes(wanted)) throw new Error(`No "${wanted}" in ${text.slice(0, 2000)}`);
}

async function main() {
  const echo = async (_, request) =>
    Response.json({
      choices: [{ message: { content: await new Response(request.body).text() } }],
      usage: { prompt_tokens: 9, completion_tokens: 2 },
    });
  const desk = agent({
    name: "desk",
    model: openai("gpt-4o", { baseURL: "http://127.0.0.1/v1", apiKey: "none", api: "chat", fetch: echo }),
    policies: {
      input: [rules.phone(), rules.iban()].map((rule, at) => policy({ name: `p${at}`, rule, action: "redact" })),
    },
  });
  const runtime = await createRuntime({ agents: [desk], logLevel: "info" });

  const run = await runtime.run(desk, "Call +44 20 7946 0958 about DE89370400440532013000.");
  check(JSON.stringify(run), "Call [REDACTED] about [REDACTED].");
  check(JSON.stringify(run.usage), "costUsd");

  const base = runtime.knowledge("handbook");
  for (const { status, error } of await base.add(process.argv[2])) check(error?.message ?? status, "added");
  for (const word of ["退款", "contract", "webpage", "markdown", "spreadsheet"])
    check(JSON.stringify(await base.search(word)), word);

  const app = createApp(runtime, { token: "secret" });
  check(await (await app.request("/studio")).text(), "studio.js");
  check(await (await app.request("/openapi.json")).text(), "Troupe");
  await runtime.close();

  // The optional peer is not installed. If it were, this would name a socket in the scratch folder.
  const store = postgresStore({ url: `postgres://${encodeURIComponent(process.cwd())}/none` });
  check(await createRuntime({ agents: [], store }).catch(String), "npm install pg");
  console.log(`What is loaded late is there, and so are ${mcp.name} and ${natsStore.name}.`);
}

main();
