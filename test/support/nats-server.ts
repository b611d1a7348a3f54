import { connect } from "nats";
import { afterAll, beforeAll, onTestFinished, vi } from "vitest";

import { freePort, natsServer } from "./nats-process.ts";

export { freePort, natsServer };

/** One server for a file of tests. Each call of the result gives the options for a new namespace on it. */
export function sharedNatsServer(moreConfig = "") {
  let server: Awaited<ReturnType<typeof natsServer>>;
  let namespaces = 0;
  beforeAll(async () => {
    server = await natsServer(moreConfig);
  }, 120_000);
  afterAll(() => server?.remove());
  const newNamespace = () => ({ servers: server.url, namespace: `test${++namespaces}` });
  return Object.assign(newNamespace, { folder: () => server.folder });
}

/** Three servers that replicate, named by their place in `nodes`. They are removed when the test ends. */
export async function natsCluster() {
  const ports = await Promise.all([freePort(), freePort(), freePort()]);
  const routes = ports.map((port) => `"nats://127.0.0.1:${port}"`);
  const nodes = await Promise.all(
    ports.map((port, name) =>
      natsServer(`server_name: "${name}"\ncluster { name: test, listen: 127.0.0.1:${port}, routes: [${routes}] }`),
    ),
  );
  onTestFinished(async () => void (await Promise.all(nodes.map((node) => node.remove()))));
  const servers = nodes.map(({ url }) => url);

  async function streamInfo(stream: string) {
    const nats = await connect({ servers });
    const manager = await nats.jetstreamManager({ checkAPI: false, timeout: 1000 });
    return manager.streams.info(stream).finally(() => nats.close());
  }
  const leaderOf = (stream: string) =>
    vi.waitUntil(async () => nodes[(await streamInfo(stream).catch(() => {}))?.cluster?.leader], { timeout: 30_000 });
  // A server is ready before it has joined the others.
  const nats = await connect({ servers });
  const { streams } = await nats.jetstreamManager({ checkAPI: false, timeout: 1000 });
  await vi.waitFor(() => streams.add({ name: "JOINED", num_replicas: 3 }), { timeout: 60_000, interval: 200 });
  await nats.close();
  return { nodes, servers, streamInfo, leaderOf };
}
