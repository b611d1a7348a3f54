import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { onTestFinished } from "vitest";

/** A proxy in front of a test's Postgres, as a network that the test can break. */
export async function proxyTo(url: string) {
  const { port } = new URL(url);
  const sockets = new Set<Socket>();
  const silenced = new Set<Socket>();
  let isCut = false;
  let isSilent = false;
  const onFinished: (() => unknown)[] = [];
  let trap: { text: string; isDelivered: boolean } | undefined;
  const proxy = createServer({ noDelay: true, allowHalfOpen: true }, (client) => {
    if (isCut) return void client.destroy();
    const server = connect({ host: "127.0.0.1", port: Number(port), noDelay: true });
    sockets.add(client);
    if (isSilent) silenced.add(client);
    const hangUp = () => silenced.has(client) || client.end();
    server.on("error", hangUp).on("end", hangUp);
    server.on("data", (bytes) => silenced.has(client) || client.write(bytes));
    client.on("error", () => {});
    for (const event of ["end", "close"]) client.on(event, () => silenced.has(client) || server.end());
    onFinished.push(() => silenced.has(client) && [client.destroy(), server.destroy()]);
    client.on("data", (bytes) => {
      if (silenced.has(client)) return;
      const sprung = trap && bytes.includes(trap.text) ? trap : undefined;
      if (!sprung || sprung.isDelivered) server.write(bytes);
      if (!sprung) return;
      trap = undefined;
      client.destroy();
    });
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  function drop() {
    for (const socket of sockets) socket.destroy();
  }
  onTestFinished(() => {
    proxy.close();
    for (const close of onFinished) close();
  });
  return {
    url: url.replace(`:${port}/`, `:${(proxy.address() as AddressInfo).port}/`),
    /** Closes every connection. New ones work. */
    drop,
    cut() {
      isCut = true;
      drop();
    },
    /** Nothing more passes on any connection, and neither end is told. Those connections never work again. */
    silence() {
      isSilent = true;
      for (const socket of sockets) silenced.add(socket);
    },
    mend() {
      isCut = false;
      isSilent = false;
    },
    /** The next connection to send this text closes before any answer. Gives a way to ask whether one has. */
    hangUpAt(text: string, { isDelivered }: { isDelivered: boolean }) {
      trap = { text, isDelivered };
      return () => trap === undefined;
    },
  };
}
