import type { Log } from "../../../actors/index.ts";
import type { Runnable } from "../../base/runnable.ts";
import type { Settings } from "../../base/settings.ts";
import type { Executor } from "./executor.ts";

/** Carries calls between runtimes, each of which may have a store of its own. */
export interface Transport {
  connect(host: { readonly settings: Settings; readonly log: Log }): Promise<TransportConnection>;
}

export interface TransportConnection {
  /** The way to an agent that another runtime serves. */
  reach(agent: string): Executor;
  /** Resolves once others can call these agents. */
  serve(agents: readonly Runnable[], executor: Executor): Promise<void>;
  /** Leaves new requests to other replicas. Those under way still get their replies. */
  stopServing(): Promise<void>;
  close(): Promise<void>;
}
