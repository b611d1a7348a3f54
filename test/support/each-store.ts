import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { sqliteStore } from "troupe";
import { natsStore } from "troupe/nats";
import { postgresStore } from "troupe/postgres";
import { sharedNatsServer } from "./nats-server.ts";
import { newSchema, rowsOf } from "./postgres-server.ts";
import { scratchStorePath } from "./world.ts";

/** For `describe.each`: a way to make each durable store, and to read all of the text in its files. */
export function durableStores() {
  const newNamespace = sharedNatsServer();
  const onSqlite = () => {
    const path = scratchStorePath();
    const files = () => [path, `${path}-wal`].filter(existsSync).map((file) => readFileSync(file, "latin1"));
    return { store: sqliteStore(path), contents: async () => files().join() };
  };
  const onNats = () => {
    const options = newNamespace();
    return { store: natsStore(options), contents: async () => streamFiles(newNamespace.folder(), options.namespace) };
  };
  const onPostgres = () => {
    const options = newSchema();
    return { store: postgresStore(options), contents: () => rowsOf(options) };
  };
  return [
    { name: "SQLite", make: onSqlite },
    { name: "NATS", make: onNats },
    { name: "Postgres", make: onPostgres },
  ];
}

/** All that the server has on its disk of a namespace's messages. */
export function streamFiles(folder: string, namespace = "default") {
  const isBlock = (name) => name.includes(`TROUPE_${namespace}_`) && name.endsWith(".blk");
  const blocks = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter(isBlock);
  const read = (name) => {
    try {
      return readFileSync(join(folder, name), "latin1");
    } catch {
      // The server removes a file when its last message goes.
      return "";
    }
  };
  return blocks.map(read).join();
}
