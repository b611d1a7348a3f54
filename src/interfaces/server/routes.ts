import { z } from "zod";
import type { RunEvent } from "../../../actors/index.ts";
import { toErrorInfo, toTroupeError } from "../../../machines/error.ts";
import { toJson } from "../../base/json.ts";
import { validate } from "../../base/validate.ts";
import { eventOptionsSchema, waitOptionsSchema } from "../../runtime/executor/run-options.ts";
import type { Answers } from "../../tools/answers.ts";
import { REQUESTS } from "../protocol/requests.ts";
import { idForKey } from "./http/ids.ts";
import { eventStream, type Route, route } from "./http/route.ts";
import { runShape } from "./openapi.ts";
import { QUERY_ROUTES } from "./query-routes.ts";

const nothing = z.strictObject({});
const wait = z.boolean().default(true);
const start = REQUESTS.run
  .omit({ waitMs: true, stream: true, watched: true, parent: true, retries: true, quiet: true })
  .extend({ agent: z.string(), wait });
const fork = REQUESTS.fork.omit({ origin: true, scopes: true, parent: true, waitMs: true }).extend({ wait });

export const RUN_ROUTES: readonly Route[] = [
  route(
    "POST /v1/runs",
    "Starts a run, and gives it once it ends or pauses, or with `wait: false` once it is stored. " +
      "A request with the `Idempotency-Key` header of an earlier one of the caller's joins that run.",
    start,
    async ({ access, input, headers }) => {
      const { agent, input: given, wait, ...asked } = input;
      const allowed = await access.allowStart(agent, given, asked);
      const options = { ...allowed, id: allowed.id ?? idForKey(allowed, headers) };
      if (wait) return access.runtime.run(agent, given, options);
      return access.runtime.get((await access.runtime.spawn(agent, given, options)).id);
    },
    runShape,
  ),
  ...QUERY_ROUTES,
  route(
    "GET /v1/runs/:id",
    "Gives a run as it is now.",
    nothing,
    ({ access, params }) => access.get(params.id),
    runShape,
  ),
  route(
    "GET /v1/runs/:id/wait",
    "Gives a run once it ends or pauses, or with `until=ended` once it ends.",
    waitOptionsSchema,
    async ({ access, params, input }) => access.runtime.wait((await access.own(params.id)).id, input),
    runShape,
  ),
  route(
    "GET /v1/runs/:id/events",
    "Streams a run's events, from `Last-Event-ID` on, up to its latest `run.settled`.",
    eventOptionsSchema,
    async ({ access, params, input, headers }) => {
      const last = headers.get("last-event-id");
      const from = last ? validate(eventOptionsSchema, { after: last }, "INVALID_REQUEST", "Last-Event-ID") : input;
      await access.own(params.id);
      // Opened by the first read, because a reply to HEAD or to a client that has gone is neither read nor cancelled.
      let events: AsyncIterableIterator<RunEvent> | undefined;
      const open = (): AsyncIterable<RunEvent> => {
        events = access.runtime.events(params.id, from);
        return events;
      };
      return eventStream(framesOf(open), () => void events?.return?.());
    },
    "text/event-stream",
  ),
  route(
    "POST /v1/runs/:id/resume",
    "Answers pending items, and gives the run once it ends or pauses again, or with `wait: false` once they are stored.",
    REQUESTS.resume.pick({ answers: true }).extend({ wait }),
    ({ access, params, input }) => access.resume(params.id, input.answers as Answers, input.wait),
    runShape,
  ),
  route(
    "POST /v1/runs/:id/cancel",
    "Cancels a run.",
    nothing,
    ({ access, params }) => access.cancel(params.id),
    runShape,
  ),
  route(
    "POST /v1/runs/:id/steer",
    "Stores a message for the run's model. One with the `key` of an earlier one is dropped.",
    REQUESTS.steer.pick({ text: true, key: true }),
    ({ access, params, input, whose, headers }) =>
      access.steer(params.id, input.text, input.key ?? idForKey(whose, headers)),
    runShape,
  ),
  route(
    "POST /v1/runs/:id/signal",
    "Stores a signal, for the holder of the token or the scope `runs:signal`. One with the `key` of an earlier one is dropped.",
    REQUESTS.signal.omit({ id: true }),
    async ({ access, params, input, whose, headers }) => {
      await access.signal(params.id, input.name, input.data, input.key ?? idForKey(whose, headers));
      return { id: params.id, signalled: true };
    },
    z.object({ id: z.string(), signalled: z.literal(true) }),
  ),
  route(
    "POST /v1/runs/:id/fork",
    "Starts a new run with the work of this one. With `wait: false`, gives it once it is stored.",
    fork,
    ({ access, params, input, whose, headers }) => access.fork(params.id, { id: idForKey(whose, headers), ...input }),
    runShape,
  ),
  route("GET /v1/runs/:id/messages", "Gives a run's conversation.", nothing, async ({ access, params }) => ({
    messages: await access.runtime.messages((await access.own(params.id)).id),
  })),
  route(
    "GET /v1/runs/:id/tasks/:task",
    "Gives what a task was given, and what it gave.",
    nothing,
    async ({ access, params }) => access.runtime.inspectTask((await access.own(params.id)).id, params.task),
  ),
  route(
    "POST /v1/runs/:id/tasks/:task/rerun",
    "Runs one task again, alone. With `wait: false`, gives the new run once it is stored.",
    fork.pick({ id: true, repeatEffects: true, wait: true }),
    ({ access, params, input, whose, headers }) =>
      access.rerunTask(params.id, params.task, { id: idForKey(whose, headers), ...input }),
    runShape,
  ),
  route(
    "GET /v1/schedules",
    "Lists this runtime's schedules, to the holder of the token.",
    nothing,
    ({ access }) => ({ schedules: access.schedules() }),
    z.object({ schedules: z.array(z.object({ name: z.string(), nextAt: z.iso.datetime() })) }),
  ),
  route("GET /v1/me", "Says who the caller is, and what their scopes let them do.", nothing, ({ access }) =>
    access.caller(),
  ),
  route("GET /v1/agents", "Lists the agents that can be run.", nothing, ({ access }) => ({
    agents: access.agents(),
  })),
  route(
    "GET /v1/status",
    "Gives this runtime's load and its tools' health, to the holder of the token.",
    nothing,
    ({ access }) => (access.isOperator ? { load: access.runtime.load(), tools: access.runtime.toolHealth() } : {}),
  ),
];

/** A stream that cannot go on says why, so that the client always gets a last event. */
async function* framesOf(open: () => AsyncIterable<RunEvent>): AsyncGenerator<string> {
  try {
    for await (const event of open())
      yield `${event.id === undefined ? "" : `id: ${event.id}\n`}event: ${event.type}\ndata: ${toJson(event)}\n\n`;
  } catch (error) {
    yield `event: error\ndata: ${toJson({ error: toErrorInfo(toTroupeError(error, "TRANSPORT_FAILED", "The stream failed")) })}\n\n`;
  }
}
