import { randomUUID } from "node:crypto";
import {
  type Branch,
  type ChildRef,
  EventQueue,
  type EventSink,
  type Run,
  type RunRef,
  rejectedRun,
  type Started,
} from "../../../actors/index.ts";
import { isTroupeError, TroupeError } from "../../../machines/error.ts";
import { inheritanceOf, Vault } from "../../features/safety/vault.ts";
import { applyCallerOptions } from "../../runtime/executor/caller-options.ts";
import { newRunId } from "../../runtime/executor/creation.ts";
import type { ForkRequest, RunExecutor, RunRequest } from "../../runtime/executor/executor.ts";
import type { Working } from "../protocol/gateway.ts";
import type { Operation } from "../protocol/requests.ts";
import { type AgentClient, NoReply, type RemoteCall } from "./client.ts";
import { EventFeed } from "./feed.ts";

/** As the reply to the only request ever made for a run, each of these means that there is no such run. */
const NEVER_BEGUN: ReadonlySet<string> = new Set([
  "AGENT_UNREACHABLE",
  "FORBIDDEN",
  "INVALID_REQUEST",
  "BODY_TOO_LARGE",
]);

/** The executor for an agent that another runtime serves. It picks each id itself, so that any request can be repeated. */
export class RemoteExecutor implements RunExecutor {
  readonly #client: AgentClient;

  constructor(client: AgentClient) {
    this.#client = client;
  }

  start(request: RunRequest): Started {
    const {
      agent,
      reading,
      stepOptions,
      onPending,
      signal,
      source: _,
      isRemote: __,
      // The service that has the agent chooses its version.
      version: ___,
      isFirst,
      isDetached,
      history,
      ...options
    } = request;
    if (options.input === undefined) throw new TroupeError("INVALID_OPTION", `A run of "${agent}" needs an input.`);
    const id = options.id ?? newRunId();
    // The vault stays in this service, so a remote agent works with the placeholders.
    const vault = inheritanceOf(stepOptions)?.vault;
    if (vault) options.input = new Vault(vault, () => {}).mask(options.input);
    const quiet = stepOptions?.quiet;
    // Both put words before the model that are not the input, so both need the `handoff` subject.
    const said = history?.length
      ? { conversation: [], history }
      : stepOptions?.conversation && { conversation: stepOptions.conversation };
    const operation = said ? "handoff" : "run";
    // A service on an earlier release refuses a field that it does not know, even one that is `undefined`.
    const given = Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
    const body = { ...given, ...said, id, ...(reading && { watched: true }), ...(quiet && { quiet }) };
    if (signal?.aborted) return this.#startCancelled(id, request);
    if (reading === "stream") return this.#stream(id, operation, body, request);
    // Whoever is to have a handle, or may cancel, must hear as soon as the run is stored.
    const isPrompt = reading === "maybe" || signal !== undefined;
    const started = this.#begin(operation, body, { isFirst, isPrompt, isDetached });
    return applyCallerOptions(this, started, { onPending, signal }, undefined, this.#client.log);
  }

  async fork({ id: origin }: RunRef, request: ForkRequest): Promise<Started> {
    const { onPending, signal, source: _, maxScopes: scopes, isFirst, ...options } = request;
    const body = { ...options, origin, scopes, id: options.id ?? newRunId() };
    const started = this.#begin("fork", body, { isFirst, isPrompt: signal !== undefined });
    return applyCallerOptions(this, started, { onPending, signal }, undefined, this.#client.log);
  }

  async answer({ id, parent }: RunRef, answers: Readonly<Record<string, unknown>>, by?: string): Promise<void> {
    await this.#client.ask("resume", { id, answers, by, parent, waitMs: 0 }, parent && patientCall());
  }

  /** The run is known to be there, so an agent that does not answer has gone away in the middle of it. */
  wait({ id, parent }: RunRef, until?: "ended"): Promise<Run> {
    return this.#poll("wait", until ? { id, until } : { id }, { isUnderWay: true, isPatient: parent !== undefined });
  }

  get({ id }: RunRef): Promise<Run> {
    return this.#client.ask("get", { id });
  }

  /** A parent that is cancelled outright does not wait without end. It lists a child that it could not stop. */
  cancel({ id, parent }: RunRef, gently = false): Promise<Run> {
    if (!parent) return this.#poll("cancel", { id }, { isUnderWay: false });
    return this.#poll("cancel", { id, parent, gently }, { isUnderWay: true, isPatient: gently });
  }

  async steer({ id }: RunRef, text: string, key: string = randomUUID()): Promise<void> {
    await this.#client.ask("steer", { id, text, key });
  }

  async signal({ id }: RunRef, name: string, data: unknown, key: string = randomUUID()): Promise<void> {
    await this.#client.ask("signal", { id, name, data, key });
  }

  events({ id }: RunRef, after: number | undefined, queue: EventQueue): void {
    const feed = new EventFeed(id, this.#client, queue, { after, call: { isUnderWay: false } });
    queue.onReturn = () => feed.stop();
  }

  branch({ id }: RunRef, sink: EventSink): Branch {
    return new EventFeed(id, this.#client, sink, { follow: true, call: patientCall() });
  }

  #begin(operation: Operation, body: StartBody, { isFirst, isPrompt, isDetached }: Beginning): Started {
    const { id, parent } = body;
    const call: RemoteCall = parent ? { isUnderWay: !isFirst, isPatient: true } : { isUnderWay: false };
    const waitMs = isPrompt || isDetached ? 0 : this.#client.settings.pollMs;
    const first = this.#sendWithRetries(operation, { ...body, waitMs }, call);
    const onward = (): Promise<Run> => (isDetached ? this.get({ id }) : this.#poll("wait", { id }, call));
    const settled = first.then(
      (reply) => ("working" in reply ? onward() : reply),
      (error) => {
        if (!parent || call.isUnderWay || !NEVER_BEGUN.has(error.code)) throw error;
        return rejectedRun(id, this.#client.agent, error);
      },
    );
    return { id, stored: () => first.then(() => {}), settled };
  }

  #stream(id: string, operation: "run" | "handoff", body: StartBody, request: RunRequest): Started {
    const events = new EventQueue();
    const call: RemoteCall = { isUnderWay: false };
    const { onPending, signal } = request;
    const options = onPending
      ? { follow: true, call: { isUnderWay: true } }
      : { start: [operation, { ...body, stream: true }] as const, call };
    const feed = new EventFeed(id, this.#client, events, options);
    events.onReturn = () => feed.stop();
    const stored = (): Promise<void> => feed.opened.then(() => {});
    const started = onPending
      ? this.#begin(operation, body, { isPrompt: true })
      : { id, stored, settled: stored().then(() => this.wait({ id })) };
    // The id may be another user's, whose events this caller must not see.
    if (onPending) events.withholdUntil(started.stored());
    return applyCallerOptions(this, { ...started, events }, { onPending, signal }, onPending && feed, this.#client.log);
  }

  /** Nothing is sent for a caller who has given up already, so there is no run to cancel. */
  #startCancelled(id: string, { agent, input, reading }: RunRequest): Started {
    const error = { code: "CANCELLED", message: "The run was cancelled before it was sent." };
    const run = { ...rejectedRun(id, agent, error), status: "CANCELLED", source: "nats", input } as Run;
    const events = reading === "stream" ? new EventQueue() : undefined;
    events?.push({ type: "run.settled", runId: id, path: [agent], run });
    events?.end();
    return { id, stored: async () => {}, settled: Promise.resolve(run), events };
  }

  /** Asks until the run has settled. Each reply that it has not shows that the other side is still there. */
  async #poll(operation: "wait" | "cancel", request: object, call: RemoteCall): Promise<Run> {
    for (;;) {
      const reply = await this.#sendWithRetries(operation, { ...request, waitMs: this.#client.settings.pollMs }, call);
      if (!("working" in reply)) return reply;
    }
  }

  /** A child that may be at work is not given up because the way to it is barred, any more than when it is broken. */
  #sendWithRetries(operation: Operation, request: object, call: RemoteCall): Promise<Run | Working> {
    return this.#client.retry(call, () =>
      this.#client.send<Run | Working>(operation, request).catch((error) => {
        const isBarred = isTroupeError(error) && (error.code === "FORBIDDEN" || error.code === "TRANSPORT_FAILED");
        throw isBarred && call.isPatient && call.isUnderWay ? new NoReply(error.message) : error;
      }),
    );
  }
}

type Beginning = Pick<RunRequest, "isFirst" | "isDetached"> & { readonly isPrompt: boolean };

interface StartBody {
  readonly id: string;
  readonly parent?: ChildRef["parent"] | undefined;
  readonly [option: string]: unknown;
}

function patientCall(): RemoteCall {
  return { isUnderWay: true, isPatient: true };
}
