import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { onTestFinished } from "vitest";

/** A proxy in front of a test's Postgres, as a network that the test can break. */
export async function proxyTo(url: string) {
  const { port } = new URL(url);
  const sockets = new Set<Socket>();
  let isCut = false;
  let trap: { text: string; isDelivered: boolean } | undefined;
  const proxy = createServer({ noDelay: true }, (client) => {
    if (isCut) return void client.destroy();
    const server = connect({ host: "127.0.0.1", port: Number(port), noDelay: true });
    sockets.add(client);
    server.on("error", () => client.destroy()).pipe(client);
    client.on("error", () => {}).on("close", () => server.end());
    client.on("data", (bytes) => {
      const sprung = trap && bytes.includes(trap.text) ? trap : undefined;
      if (!sprung || sprung.isDelivered) server.write(bytes);
      if (!sprung) return;
      trap = undefined;
      server.unpipe(client).resume();
      client.destroy();
    });
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  function drop() {
    for (const socket of sockets) socket.destroy();
  }
  onTestFinished(() => void proxy.close());
  return {
    url: url.replace(`:${port}/`, `:${(proxy.address() as AddressInfo).port}/`),
    /** Closes every connection. New ones work. */
    drop,
    cut() {
      isCut = true;
      drop();
    },
    mend() {
      isCut = false;
    },
    /** The next connection to send this text closes before any answer. Gives a way to ask whether one has. */
    hangUpAt(text: string, { isDelivered }: { isDelivered: boolean }) {
      trap = { text, isDelivered };
      return () => trap === undefined;
    },
  };
}
