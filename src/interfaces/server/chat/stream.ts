import { EventQueue, type Run, type RunEvent, type RunState } from "../../../../actors/index.ts";
import { Runtime } from "../../../runtime/runtime.ts";
import type { AnswerListener, AnswerWriter } from "../../chat/parts.ts";
import { AnswerView } from "../../chat/view.ts";
import { toErrorReply } from "../../protocol/replies.ts";
import { eventStream, type RouteCall } from "../http/route.ts";

/** With this header set to `true`, a stream stays open for as long as its run waits for someone else. */
const FOLLOW_HEADER = "troupe-follow";

/** A pause that ends by itself within this time ends no stream. */
const SHORT_WAIT_MS = 60_000;

/** A run that the caller may read, with its events if it has only just been started. */
export interface Followed {
  readonly id: string;
  readonly events?: AsyncIterableIterator<RunEvent>;
}

export function viewOf(state: RunState, runtime: Runtime, listener?: AnswerListener): AnswerView {
  const source = {
    stateOf: (id: string) => Runtime.supervisorOf(runtime).storedState(id),
    isStructured: (agent: string) => runtime.agents().some(({ name, structured }) => name === agent && structured),
  };
  return new AnswerView(state, source, listener);
}

/** Streams a run's answer from its start. The run goes on if the reader leaves. */
export function streamAnswer(
  call: RouteCall<unknown>,
  followed: Followed | undefined,
  writer: AnswerWriter,
  headers: Record<string, string> = {},
): Response {
  const { runtime } = call.access;
  const supervisor = Runtime.supervisorOf(runtime);
  let events = followed?.events;
  let hasLeft = false;

  async function* write(id: string): AsyncGenerator<string> {
    const view = viewOf(await supervisor.storedState(id), runtime, writer);
    writer.begin?.(id, view.parts);
    // A reader that goes on after a pause is told of unfinished children from their start.
    const heard = new Set<string>();
    let after = 0;
    // Opened by the first read, because a reply to HEAD is neither read nor cancelled.
    for (events ??= runtime.events(id); !hasLeft; events = runtime.events(id, { after })) {
      for await (const event of events) {
        if ("ownId" in event && heard.size === heard.add(`${event.ownId} ${event.runId}`).size) continue;
        after = event.id ?? after;
        const reading = view.hear(event);
        if (reading) await reading;
        const written = writer.take();
        if (written) yield written;
        if (writer.isClosed) return;
      }
      const { run } = view;
      if (!run || hasLeft) return;
      if (!staysOpen(run, call)) return writer.end?.(run, view.waiting(run));
      writer.paused?.(run, view.waiting(run));
      const written = writer.take();
      if (written) yield written;
      await untilItMoves(run, after);
      writer.resumed?.();
    }
  }

  async function untilItMoves(run: Run, after: number): Promise<void> {
    const queue = new EventQueue();
    const branch = supervisor.executor.branch(run, queue);
    queue.onReturn = () => branch.stop();
    events = queue;
    for await (const { type, id = 0 } of queue) if (type === "run.status" && id > after) return;
  }

  function leave(): void {
    hasLeft = true;
    void events?.return?.();
  }

  async function* frames(): AsyncGenerator<string> {
    try {
      if (followed) yield* write(followed.id);
    } catch (error) {
      writer.fail?.(toErrorReply(error, supervisor.log).error);
    } finally {
      leave();
    }
    yield writer.take();
  }

  const response = eventStream(frames(), leave);
  for (const [name, value] of Object.entries(headers)) response.headers.set(name, value);
  return response;
}

/** Neither protocol's client can answer while its stream is open, so one that may answer never waits. */
function staysOpen({ status, pending }: Run, { access, headers }: RouteCall<unknown>): boolean {
  if (status !== "PAUSED" || pending.some((item) => access.mayAnswer(item))) return false;
  const soon = Date.now() + SHORT_WAIT_MS;
  return headers.get(FOLLOW_HEADER) === "true" || pending.every(({ wakeAt }) => Date.parse(wakeAt ?? "") < soon);
}
