import type { Branch, EventSink, RunEvent } from "../../../actors/index.ts";
import { messageOf } from "../../../machines/error.ts";
import type { Operation } from "../protocol/requests.ts";
import type { AgentClient, RemoteCall } from "./client.ts";
import type { EventPage } from "./pager.ts";

export interface FeedOptions {
  readonly call: RemoteCall;
  readonly after?: number | undefined;
  /** Reads through pauses, and waits for a run that does not exist yet. */
  readonly follow?: boolean;
  /** A request that starts the run, and is answered with its events. */
  readonly start?: readonly [Operation, object];
}

/** Reads a remote run's events page by page. When it loses its place it asks again, and tells nothing twice. */
export class EventFeed implements Branch {
  /** Resolves with the first page. */
  readonly opened: Promise<unknown>;
  readonly #id: string;
  readonly #client: AgentClient;
  readonly #sink: EventSink;
  #options: FeedOptions;
  /** By run: the id of the last stored event that has been told. */
  readonly #told = new Map<string, number>();
  /** By run: whether the text that the reader holds is from before the place was lost. */
  readonly #hasOldText = new Map<string, boolean>();
  /** Those who wait in `level`, by mark. */
  readonly #marks = new Map<number, () => void>();
  #lastMark = 0;
  #more: string | undefined;
  #isStopped = false;

  constructor(id: string, client: AgentClient, sink: EventSink, options: FeedOptions) {
    this.#id = id;
    this.#client = client;
    this.#sink = sink;
    this.#options = options;
    const first = this.#nextPage();
    this.opened = first;
    this.#read(first).catch((error) => this.fail(error));
  }

  /** Does not wait for an agent that is out of reach: its parent's own events must go on. */
  level(): Promise<void> | undefined {
    if (this.#isStopped) return undefined;
    const mark = ++this.#lastMark;
    this.#sendMark(mark);
    return new Promise((resolve) => this.#marks.set(mark, resolve));
  }

  async stopAtPauses(): Promise<void> {
    await this.level();
    this.#options = { call: this.#options.call };
    this.#leave();
  }

  fail(error: unknown): void {
    if (!this.#isStopped) this.#sink.end({ error });
    this.#giveUpMarks(error);
    this.stop();
  }

  stop(): void {
    this.#isStopped = true;
    this.#leave();
    this.#releaseMarks();
  }

  async #read(first: Promise<EventPage>): Promise<void> {
    let page = await first;
    if (this.#options.start) this.#options = { call: this.#options.call };
    for (; !this.#isStopped; page = await this.#nextPage()) {
      for (const event of page.events) {
        if (event.type === "mark") this.#release(event.mark);
        else this.#tell(event);
      }
      if (page.more !== undefined) continue;
      this.#sink.end();
      break;
    }
    this.stop();
  }

  #nextPage(): Promise<EventPage> {
    return this.#client.retry(this.#options.call, async () => {
      // A run is started even if its reader has walked away.
      if (this.#isStopped && !this.#options.start) return { id: this.#id, events: [] };
      const more = this.#more;
      try {
        if (more === undefined) return await this.#open();
        const page = await this.#client.sendMore<EventPage>(more, {});
        if (page.more === undefined) this.#more = undefined;
        return page;
      } catch (error) {
        // The page may have been sent and lost, so the exchange is of no more use.
        this.#more = undefined;
        if (more === undefined) this.#giveUpMarks(error);
        throw error;
      }
    });
  }

  async #open(): Promise<EventPage> {
    const { start, follow } = this.#options;
    const after = follow ? undefined : (this.#told.get(this.#id) ?? this.#options.after);
    for (const runId of this.#hasOldText.keys()) this.#hasOldText.set(runId, true);
    const [operation, request] = start ?? ["events", { id: this.#id, after, follow }];
    const page = await this.#client.send<EventPage>(operation, { ...request, waitMs: this.#client.settings.pollMs });
    this.#more = page.more;
    for (const mark of this.#marks.keys()) this.#sendMark(mark);
    return page;
  }

  #tell(event: RunEvent): void {
    const { runId, path, rootId, type } = event;
    const place = event.id ?? ("ownId" in event ? event.ownId : undefined);
    if (place !== undefined) {
      // A child's question, and its changes of status since, are held until the root has it. Other events may pass them.
      const key = type === "tool.waiting" || type === "run.status" ? `${place} ${runId}` : runId;
      if (place <= (this.#told.get(key) ?? 0)) return;
      this.#told.set(key, place);
    }
    // After a lost place, the first delta is all the text so far.
    if (type === "text.delta" && this.#hasOldText.get(runId))
      this.#sink.push({ type: "text.reset", runId, path, ...(rootId !== undefined && { rootId }) });
    if (type === "text.delta" || type === "text.reset") this.#hasOldText.set(runId, false);
    this.#sink.push(event);
  }

  /** If it fails, the exchange is left, and the mark is sent again on the next. */
  #sendMark(mark: number): void {
    const more = this.#more;
    if (more !== undefined) this.#client.sendMore(more, { mark }).catch(() => more === this.#more && this.#leave());
  }

  #leave(): void {
    if (this.#more !== undefined) this.#client.sendMore(this.#more, { stop: true }).catch(() => {});
    this.#more = undefined;
  }

  #giveUpMarks(error: unknown): void {
    if (this.#marks.size === 0) return;
    const { agent } = this.#client;
    const message = `Some events of the agent "${agent}" may be missing here: ${messageOf(error)}`;
    this.#sink.push({ type: "run.warned", runId: this.#id, path: [agent], code: "AGENT_UNREACHABLE", message });
    this.#releaseMarks();
  }

  #releaseMarks(): void {
    for (const mark of this.#marks.keys()) this.#release(mark);
  }

  #release(mark: number): void {
    this.#marks.get(mark)?.();
    this.#marks.delete(mark);
  }
}
