import { setMaxListeners } from "node:events";
import { setImmediate } from "node:timers/promises";
import type { NatsConnection, Service } from "nats";
import type { Log } from "../../../actors/index.ts";
import { messageOf, TroupeError } from "../../../machines/error.ts";
import type { Runnable } from "../../base/runnable.ts";
import { validate } from "../../base/validate.ts";
import { within } from "../../base/waiting.ts";
import type { RunExecutor, Transport, TransportConnection } from "../../runtime/executor/executor.ts";
import { connectTo } from "../../stores/nats/connect.ts";
import { Gateway } from "../protocol/gateway.ts";
import { OPERATIONS } from "../protocol/requests.ts";
import { AgentClient } from "./client.ts";
import { AgentEndpoint, type EndpointHost } from "./endpoint.ts";
import { OpenExchanges } from "./exchanges.ts";
import { type NatsTransportOptions, type TransportSettings, transportOptionsSchema } from "./options.ts";
import { RemoteExecutor } from "./remote.ts";

/** The version of the protocol, as the services API shows it. */
const PROTOCOL_VERSION = "1.0.0";
const QUEUE_GROUP = "troupe";

/** Serves a runtime's agents on NATS, and reaches its remote ones there. It needs no JetStream. */
export function natsTransport(options: NatsTransportOptions = {}): Transport {
  const settings = validate(transportOptionsSchema, options, "INVALID_OPTION", "natsTransport");
  return {
    async connect({ log }) {
      const connection = await connectTo(settings).catch((cause) => {
        const message = `natsTransport cannot connect to NATS: ${messageOf(cause)}. Check that the server is running, and \`servers\` and the credentials.`;
        throw new TroupeError("TRANSPORT_FAILED", message, { cause });
      });
      return new NatsTransportConnection(connection, settings, log);
    },
  };
}

class NatsTransportConnection implements TransportConnection {
  readonly #connection: NatsConnection;
  readonly #settings: TransportSettings;
  readonly #log: Log;
  readonly #closed = new AbortController();
  readonly #services: Service[] = [];
  #host: EndpointHost | undefined;

  constructor(connection: NatsConnection, settings: TransportSettings, log: Log) {
    this.#connection = connection;
    this.#settings = settings;
    this.#log = log;
    // Every call that waits to try again listens to it.
    setMaxListeners(0, this.#closed.signal);
    void connection
      .closed()
      .then(
        (error) => error && log.error({ error: messageOf(error) }, "the transport's connection has closed for good"),
      );
  }

  reach(agent: string): RunExecutor {
    return new RemoteExecutor(new AgentClient(agent, this.#connection, this.#settings, this.#log, this.#closed.signal));
  }

  async serve(agents: readonly Runnable[], executor: RunExecutor): Promise<void> {
    const connection = this.#connection;
    const settings = this.#settings;
    const gateway = new Gateway(executor);
    const host = {
      connection,
      settings,
      gateway,
      exchanges: new OpenExchanges(settings),
      log: this.#log,
      isClosing: false,
    };
    this.#host = host;
    const refusals: string[] = [];
    for (const agent of agents)
      await this.#offer(agent, host, (error) => refusals.push(`"${agent.name}": ${messageOf(error)}`));
    // The server tells of a refused subscription before it answers this.
    await connection.flush();
    await setImmediate();
    if (refusals.length > 0)
      throw new TroupeError(
        "FORBIDDEN",
        `This NATS user may not serve the agent ${refusals[0]}. Grant that subscription.`,
      );
  }

  async stopServing(): Promise<void> {
    if (this.#host) this.#host.isClosing = true;
    await within(this.#settings.requestTimeoutMs, Promise.allSettled(this.#services.map((service) => service.stop())));
  }

  async close(): Promise<void> {
    this.#closed.abort();
    // Callers who are waiting here are being told to ask another replica.
    await setImmediate();
    await within(this.#settings.requestTimeoutMs, this.#connection.flush()).catch(() => {});
    await this.#connection.close();
    this.#host?.exchanges.close();
  }

  async #offer(
    { name, description, kind }: Runnable,
    host: EndpointHost,
    onRefusal: (error: Error) => void,
  ): Promise<void> {
    const endpoint = new AgentEndpoint(name, host);
    const metadata = { framework: "troupe", namespace: this.#settings.namespace, kind };
    const config = { name, version: PROTOCOL_VERSION, description, metadata, queue: QUEUE_GROUP };
    const service = await this.#connection.services.add(config);
    this.#services.push(service);
    const refused = (error: Error): void => {
      this.#log.error({ agent: name, error: messageOf(error) }, "an agent is no longer served");
      onRefusal(error);
    };
    for (const operation of OPERATIONS) {
      service.addEndpoint(operation, {
        subject: `${endpoint.subject}.${operation}`,
        handler: (error, message) => (error ? refused(error) : endpoint.receive(operation, message)),
      });
    }
    void service.stopped.then((error) => error && refused(error));
    // Outside the service, so that exchanges under way go on while the runtime drains.
    this.#connection.subscribe(host.exchanges.wildcard(endpoint.subject), {
      callback: (error, message) => (error ? refused(error) : endpoint.receive("more", message)),
    });
  }
}
