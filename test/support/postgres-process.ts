import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { launcher, pgBouncerPrograms, postgresPrograms } from "../../scripts/postgres-binaries.ts";
import { freePort } from "./nats-process.ts";

/** The rows of one statement, on a connection of its own. */
export async function sql(url: string, text: string, values?: unknown[]) {
  const client = new pg.Client(url).on("error", () => {});
  await client.connect();
  return (await client.query(text, values).finally(() => client.end())).rows;
}

async function started(path: string, args: string[], options: object, readyLine: string) {
  const child = spawn(path, args, { ...options, stdio: ["ignore", "ignore", "pipe"] });
  let log = "";
  await new Promise<void>((resolve, reject) => {
    child.stderr.on("data", (text) => {
      log = (log + text).slice(-10_000);
      if (log.includes(readyLine)) resolve();
    });
    child.once("error", reject).once("exit", () => reject(new Error(`${path} did not start:\n${log}`)));
  });
  return child;
}

async function stop(child: ChildProcess, signal: NodeJS.Signals) {
  if (child.kill(signal)) await once(child, "exit");
}

/** A real PostgreSQL on a free port, that keeps its data across restarts. `url` is that of a user with no privilege. */
export async function postgresServer(settings: Record<string, string | number> = {}) {
  const folder = mkdtempSync(join(tmpdir(), "troupe-postgres-"));
  const { pathOf, options } = launcher(postgresPrograms(), folder);
  execFileSync(pathOf("initdb"), ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"], options);
  const port = await freePort();
  const all = { port, listen_addresses: "127.0.0.1", unix_socket_directories: "", ...settings };
  const args = ["-D", "data", ...Object.entries(all).map(([name, value]) => `--${name}=${value}`)];
  let child: ChildProcess;
  async function start() {
    child = await started(pathOf("postgres"), args, options, "ready to accept connections");
  }
  /** SIGQUIT is a crash: every process ends at once, and the next start recovers from the log. SIGINT is a shutdown. */
  const kill = (signal: NodeJS.Signals = "SIGQUIT") => stop(child, signal);
  await start();
  const adminUrl = `postgres://postgres@127.0.0.1:${port}/postgres`;
  await sql(adminUrl, "CREATE ROLE app LOGIN; GRANT CREATE ON DATABASE postgres TO app");
  return {
    url: `postgres://app@127.0.0.1:${port}/postgres`,
    adminUrl,
    start,
    kill,
    remove: () => kill().then(() => rmSync(folder, { recursive: true, force: true })),
  };
}

/** A real PgBouncer in transaction mode, with two connections to the server at `url`. */
export async function pgBouncer(url: string) {
  const folder = mkdtempSync(join(tmpdir(), "troupe-pgbouncer-"));
  const { pathOf, options } = launcher(pgBouncerPrograms(), folder);
  const { port: serverPort, username } = new URL(url);
  const port = await freePort();
  const config = `[databases]\n* = host=127.0.0.1 port=${serverPort} user=${username}\n[pgbouncer]
listen_addr = 127.0.0.1\nlisten_port = ${port}\nunix_socket_dir =\nauth_type = any
pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n`;
  writeFileSync(join(folder, "pgbouncer.ini"), config);
  const child = await started(pathOf("pgbouncer"), ["pgbouncer.ini"], options, "process up");
  return {
    url: url.replace(`:${serverPort}/`, `:${port}/`),
    remove: () => stop(child, "SIGKILL").then(() => rmSync(folder, { recursive: true, force: true })),
  };
}
