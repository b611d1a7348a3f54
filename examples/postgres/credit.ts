import pg from "pg";
import { agent, createRuntime, tool } from "troupe";
import { postgresStore, transaction } from "troupe/postgres";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
await pool.query("CREATE TABLE IF NOT EXISTS credits (account text, cents int)");

const credit = tool({
  name: "credit",
  effect: "idempotent",
  inputSchema: z.object({ account: z.string(), cents: z.int() }),
  execute: ({ account, cents }, context) =>
    transaction(pool, context, async (client) => {
      await client.query("INSERT INTO credits VALUES ($1, $2)", [account, cents]);
      return "Credited.";
    }),
});

const model = scriptedModel([{ toolCalls: [{ name: "credit", args: { account: "ada", cents: 500 } }] }, "Done."]);
const desk = agent({ name: "desk", model, tools: [credit] });
const runtime = await createRuntime({ agents: [desk], store: postgresStore({ pool }) });
console.log((await runtime.run(desk, "Credit Ada $5")).output);
await runtime.close();
await pool.end();
