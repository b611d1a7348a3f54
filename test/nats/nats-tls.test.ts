import { natsStore } from "troupe/nats";
import { expect, onTestFinished, test } from "vitest";
import { certificate } from "../support/certificate.ts";
import { natsServer } from "../support/nats-server.ts";
import { billing, remote, startOn } from "../support/transport.ts";
import { start } from "../support/world.ts";

test("the store and the transport work over TLS, and refuse a server that they cannot trust", async () => {
  const { certFile, keyFile } = certificate();
  const server = await natsServer(`tls { cert_file: "${certFile}", key_file: "${keyFile}" }`);
  onTestFinished(server.remove);
  const place = { servers: server.url, connection: { tls: { caFile: certFile } } };
  const { agent, ledger } = billing();
  await startOn(place, [agent], {}, { store: natsStore(place) });

  const caller = await startOn(place, [remote("billing")]);
  expect((await caller.run("billing", "Pay")).output).toBe("Paid.");
  expect(ledger).toEqual(["paid"]);
  await expect(start({ store: natsStore({ servers: server.url }) })).rejects.toThrow(/certificate/);
});
