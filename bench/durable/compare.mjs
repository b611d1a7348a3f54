// Troupe beside DBOS. Each gets a new PostgreSQL, with its default durability, and a process of its own.
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { postgresServer } from "../../test/support/postgres-process.ts";

const measure = fileURLToPath(new URL("measure.mjs", import.meta.url));
const figures = {};
for (const engine of ["troupe", "dbos"]) {
  const server = await postgresServer();
  try {
    const { stdout } = await promisify(execFile)(process.execPath, [measure, engine, server.adminUrl]);
    figures[engine] = JSON.parse(stdout.trim().split("\n").at(-1));
  } finally {
    await server.remove();
  }
}

const { troupe, dbos } = figures;
const row = (name, key, lead) =>
  `| ${name} | ${troupe[key].toFixed(1)} | ${dbos[key].toFixed(1)} | ${lead.toFixed(1)}x |`;
console.log("| | Troupe | DBOS | Troupe's lead |\n| --- | ---: | ---: | ---: |");
console.log(row("one run alone, ms", "aloneMs", dbos.aloneMs / troupe.aloneMs));
console.log(row("100 callers, runs a second", "perSecond", troupe.perSecond / dbos.perSecond));
