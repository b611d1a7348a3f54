import { existsSync, readFileSync } from "node:fs";
import { connect } from "nats";
import { sqliteStore } from "troupe";
import { natsStore } from "troupe/nats";
import { sharedNatsServer } from "./nats-server.ts";
import { scratchStorePath } from "./world.ts";

/** For `describe.each`: a way to make each durable store, and to read all of the text that it holds. */
export function durableStores() {
  const newNamespace = sharedNatsServer();
  const onSqlite = () => {
    const path = scratchStorePath();
    const files = () => [path, `${path}-wal`].filter(existsSync).map((file) => readFileSync(file, "latin1"));
    return { store: sqliteStore(path), contents: async () => files().join() };
  };
  const onNats = () => {
    const options = newNamespace();
    return { store: natsStore(options), contents: () => messagesIn(options) };
  };
  return [
    { name: "SQLite", make: onSqlite },
    { name: "NATS", make: onNats },
  ];
}

async function messagesIn({ servers, namespace }) {
  const nats = await connect({ servers });
  const { streams } = await nats.jetstreamManager();
  const texts: string[] = [];
  for await (const { config, state } of streams.list()) {
    if (!config.subjects[0].includes(`.${namespace}.`)) continue;
    for (let seq = state.first_seq; seq <= state.last_seq; seq++)
      texts.push((await streams.getMessage(config.name, { seq }).catch(() => {}))?.string() ?? "");
  }
  await nats.close();
  return texts.join();
}
