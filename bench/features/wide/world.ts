// What each measurement runs in: a store of its own, and things to clean up afterwards.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import * as troupe from "../../../dist/src/index.js";
import { natsTransport } from "../../../dist/src/interfaces/nats/index.js";
import { natsServer } from "../../../test/support/nats-process.ts";
import { type Client, clientOf } from "../client.ts";
import { desk, model, sound } from "../desk.ts";
import { inTurn, times } from "../measure.ts";

const MAIN = join(import.meta.dirname, "../../../dist/src/interfaces/cli/main.js");

export type Job = () => Promise<unknown>;
/** By name: the usual size, and how to set up the job that is timed. */
export type Cases = Record<string, [usual: number, prepare: (size: number, world: World) => Promise<Job>]>;

export class World {
  readonly store: troupe.Store;
  /** The flags by which the command line reaches the store. */
  readonly #flags: readonly string[];
  readonly folder: string;
  readonly #cleanUps: (() => unknown)[] = [];

  constructor(store: troupe.Store, flags: readonly string[], folder: string) {
    this.store = store;
    this.#flags = flags;
    this.folder = folder;
  }

  async open(agent: troupe.Runnable, options: troupe.RuntimeOptions = {}): Promise<troupe.Runtime> {
    const runtime = await troupe.createRuntime({ agents: [agent], store: this.store, ...options });
    this.afterwards(() => runtime.close());
    return runtime;
  }

  async oneRun(options: Partial<troupe.AgentOptions>, host?: troupe.RuntimeOptions): Promise<Job> {
    const runtime = await this.open(desk(options), host);
    return async () => sound(await runtime.run("desk", "Hi"));
  }

  /** Their ids are r0, r1 and so on. */
  async withRuns(count: number, turns = 0, options: troupe.RunOptions = {}): Promise<troupe.Runtime> {
    const runtime = await this.open(desk({ model: model(turns) }));
    const batch = Math.min(count, 250);
    await inTurn(count / batch, (b) =>
      Promise.all(times(batch, (n) => runtime.run("desk", "Hi", { ...options, id: `r${b * batch + n}` }))),
    );
    return runtime;
  }

  async overHttp(runtime: troupe.Runtime): Promise<Client["ask"]> {
    const { ask, close } = await clientOf(runtime);
    this.afterwards(close);
    return ask;
  }

  /** A runtime that reaches the agent in another, over the NATS transport. */
  async callerOf(agent: troupe.Runnable): Promise<troupe.Runtime> {
    const server = await natsServer();
    this.afterwards(server.remove);
    await this.open(agent, { transport: natsTransport({ servers: server.url }) });
    const transport = natsTransport({ servers: server.url });
    return this.open(troupe.remoteAgent({ name: agent.name }), { store: troupe.memoryStore(), transport });
  }

  /** Runs a command on this store. */
  cli(...args: string[]): Promise<unknown> {
    return promisify(execFile)(process.execPath, [MAIN, ...args, ...this.#flags], { maxBuffer: 2 ** 30 });
  }

  afterwards(cleanUp: () => unknown): void {
    this.#cleanUps.push(cleanUp);
  }

  async close(): Promise<void> {
    for (const cleanUp of this.#cleanUps.splice(0).reverse()) await cleanUp();
  }
}

export function approve(runtime: troupe.Runtime, { id, pending }: troupe.Run): Promise<troupe.Run> {
  return runtime.resume(id, Object.fromEntries(pending.map((item) => [item.id, { approve: true }])));
}

export async function readAll(events: AsyncIterable<troupe.RunEvent>): Promise<void> {
  for await (const event of events) if (event.type === "run.settled") sound(event.run);
}
