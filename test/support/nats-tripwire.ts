import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { onTestFinished } from "vitest";

/**
 * A proxy in front of a test's NATS server. The first time that a client publishes something for which `isIt` holds,
 * the connection passes on nothing more in either direction. With `through`, that one message still reaches the server.
 * `tripped` gives a function that hangs up on the client, which may reconnect until `close`.
 */
export async function tripwire(url: string, isIt: (subject: string, body: string) => boolean, through = false) {
  let trip: (hangUp: () => void) => void;
  let isArmed = true;
  const tripped = new Promise<() => void>((resolve) => {
    trip = resolve;
  });
  const proxy = createServer({ noDelay: true }, (client) => {
    const server = connect({ host: "127.0.0.1", port: Number(new URL(url).port), noDelay: true });
    server.pipe(client);
    server.on("error", () => client.destroy());
    client.on("error", () => {}).on("close", () => server.end());
    let unsent = "";
    client.setEncoding("latin1").on("data", function pass(text) {
      unsent += text;
      for (let end = unsent.indexOf("\r\n"); end >= 0; end = unsent.indexOf("\r\n")) {
        const [verb, subject, ...rest] = unsent.slice(0, end).split(" ");
        const isPublish = verb.endsWith("PUB");
        const length = end + 2 + (isPublish ? Number(rest.at(-1)) + 2 : 0);
        if (unsent.length < length) return;
        const trips = isArmed && isPublish && isIt(subject, unsent.slice(end, length));
        if (!trips || through) server.write(unsent.slice(0, length), "latin1");
        unsent = unsent.slice(length);
        if (!trips) continue;
        isArmed = false;
        client.off("data", pass);
        server.unpipe(client).resume();
        return trip(() => client.destroy());
      }
    });
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  onTestFinished(() => void proxy.close());
  return { url: `nats://127.0.0.1:${(proxy.address() as AddressInfo).port}`, tripped, close: () => proxy.close() };
}
