// Compiled, never run: what a strict TypeScript user writes once pg and its types are installed.
import pg from "pg";
import { createRuntime, tool } from "troupe";
import { postgresStore, transaction } from "troupe/postgres";

const pool = new pg.Pool();
await createRuntime({ agents: [], store: postgresStore({ pool, schema: "agents" }) });

export const credit = tool({
  name: "credit",
  description: "Add to an account.",
  effect: "idempotent",
  async execute(_, context) {
    const rows = await transaction(pool, context, async (client) => (await client.query("SELECT")).rowCount);
    // @ts-expect-error: the result has the type that the work gives
    rows satisfies string;
    return rows;
  },
});
