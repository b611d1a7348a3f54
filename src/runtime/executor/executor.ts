import type { Executor, ForkStart, Log, StartRequest } from "../../../actors/index.ts";
import type { Runnable } from "../../base/runnable.ts";
import type { Settings } from "../../base/settings.ts";
import type { ChildOptions } from "./creation.ts";
import type { ForkOptions, RunOptions } from "./run-options.ts";

export interface RunRequest
  extends RunOptions,
    ChildOptions,
    Pick<StartRequest, "agent" | "version" | "input" | "isFirst" | "isRemote"> {
  /** What the caller will read: every event from the first, or perhaps some later on. */
  readonly reading?: "stream" | "maybe";
  /** Nothing is kept here to wait for it: `settled` gives the run as it is once stored. */
  readonly isDetached?: boolean;
}

export interface ForkRequest extends Omit<ForkOptions, "wait">, ForkStart {}

/** The executor, with all the options that callers have. */
export type RunExecutor = Executor<RunRequest, ForkRequest>;

/** Carries calls between runtimes, each of which may have a store of its own. */
export interface Transport {
  /** @internal */
  connect(host: { readonly settings: Settings; readonly log: Log }): Promise<TransportConnection>;
  /** Only a runtime calls this. */
  connect(host: never): Promise<unknown>;
}

export interface TransportConnection {
  /** The way to an agent that another runtime serves. */
  reach(agent: string): RunExecutor;
  /** Resolves once others can call these agents. */
  serve(agents: readonly Runnable[], executor: RunExecutor): Promise<void>;
  /** Leaves new requests to other replicas. Those under way still get their replies. */
  stopServing(): Promise<void>;
  close(): Promise<void>;
}
