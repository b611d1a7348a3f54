import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import type { Inspect } from "../../../../actors/index.ts";
import { TroupeError } from "../../../../machines/error.ts";

/** How many of the latest events a page that opens late is shown. */
const MAX_KEPT_EVENTS = 2000;
/** A page that falls this far behind is dropped, and connects again. */
const MAX_UNSENT_BYTES = 8 * 2 ** 20;

const PAGE = `<!doctype html>
<title>Troupe in the Stately inspector</title>
<body style="margin:0">
<iframe src="https://stately.ai/inspect" title="Stately inspector" style="display:block;border:0;width:100vw;height:100vh"></iframe>
<script>
  let events;
  addEventListener("message", ({ origin, source, data }) => {
    if (origin !== "https://stately.ai" || data?.type !== "@statelyai.connected") return;
    events?.close();
    events = new EventSource(location.pathname + "/events");
    events.onmessage = (message) => source.postMessage(JSON.parse(message.data), origin);
  });
</script>`;

export interface Inspector {
  readonly url: string;
  readonly inspect: Inspect;
  close(): void;
}

/** Relays inspection events to a page that frames Stately's. The package's own relay has no token, and is not kept to loopback. */
export async function startInspector(): Promise<Inspector> {
  const { createInspector } = await import("@statelyai/inspect").catch((cause) => {
    const message = "--inspect needs the package @statelyai/inspect. Install it: npm install -D @statelyai/inspect";
    throw new TroupeError("INVALID_OPTION", message, { cause });
  });
  const path = `/${randomBytes(24).toString("base64url")}`;
  const readers = new Set<ServerResponse>();
  /** The actors that last as long as the runtime, which a page needs however late it opens. */
  const lasting: string[] = [];
  const latest: string[] = [];

  const server = createServer(({ url }, response) => {
    if (url === path) {
      response
        .writeHead(200, { "content-type": "text/html; charset=utf-8", "referrer-policy": "no-referrer" })
        .end(PAGE);
    } else if (url === `${path}/events`) {
      response.writeHead(200, { "content-type": "text/event-stream" }).write([":\n\n", ...lasting, ...latest].join(""));
      readers.add(response.on("close", () => readers.delete(response)));
    } else response.writeHead(404).end("Use the link that troupe dev printed.");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  const { inspect } = createInspector({
    send(event) {
      const frame = `data: ${JSON.stringify(event)}\n\n`;
      if (event.type === "@xstate.actor" && /^(supervisor|scheduler|worker-\d+)$/.test(event.name)) lasting.push(frame);
      else if (latest.push(frame) > MAX_KEPT_EVENTS) latest.shift();
      for (const reader of readers) {
        if (reader.writableLength > MAX_UNSENT_BYTES) reader.destroy();
        else reader.write(frame);
      }
    },
  });
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}${path}`,
    inspect,
    close: () => server.close().closeAllConnections(),
  };
}
