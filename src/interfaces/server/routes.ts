import { z } from "zod";
import type { RunEvent } from "../../../actors/index.ts";
import { toErrorInfo, toTroupeError } from "../../../machines/error.ts";
import { RUN_STATUSES } from "../../../machines/run.ts";
import { validate } from "../../base/validate.ts";
import { eventOptionsSchema } from "../../runtime/run-options.ts";
import type { Answers } from "../../tools/answers.ts";
import { toJson } from "../protocol/bodies.ts";
import { REQUESTS } from "../protocol/requests.ts";
import type { Access } from "./access.ts";
import { eventStream, toFrame } from "./replies.ts";
import { runShape } from "./shapes.ts";

export interface Call<Input> {
  readonly access: Access;
  /** The body of a POST, or the query of a GET, checked. */
  readonly input: Input;
  readonly params: Readonly<Record<"id" | "task", string>>;
  readonly headers: Headers;
}

/** The routes are data, so that the OpenAPI document is made from the very schemas that check requests. */
export interface Route<Schema extends z.ZodType = z.ZodType> {
  readonly method: "GET" | "POST";
  readonly path: string;
  readonly summary: string;
  readonly schema: Schema;
  /** The shape of a JSON reply, or the media type of another, for the OpenAPI document. */
  readonly reply?: z.ZodType | string;
  /** Anything but a Response is sent as JSON. */
  handle(call: Call<z.output<Schema>>): unknown;
}

export function route<Schema extends z.ZodType>(
  line: `${Route["method"]} /${string}`,
  summary: string,
  schema: Schema,
  handle: Route<Schema>["handle"],
  reply?: Route["reply"],
): Route {
  const [method, path] = line.split(" ") as [Route["method"], string];
  return { method, path, summary, schema, handle, reply };
}

const nothing = z.strictObject({});
const start = REQUESTS.run
  .omit({ waitMs: true, stream: true, watched: true, parent: true, retries: true, quiet: true })
  .extend({ agent: z.string(), wait: z.boolean().default(true) });
const listing = z.strictObject({
  status: z.enum(RUN_STATUSES).optional(),
  agent: z.string().optional(),
  userId: z.string().optional(),
  limit: z.coerce.number().optional(),
  cursor: z.string().optional(),
});
const fork = REQUESTS.fork.omit({ origin: true, scopes: true, parent: true, waitMs: true });

export const RUN_ROUTES: readonly Route[] = [
  route(
    "POST /v1/runs",
    "Starts a run, and gives it once it ends or pauses, or with `wait: false` once it is stored.",
    start,
    async ({ access, input }) => {
      const { agent, input: given, wait, ...asked } = input;
      const options = access.optionsFor(agent, asked);
      if (wait) return access.runtime.run(agent, given, options);
      return access.runtime.get((await access.runtime.spawn(agent, given, options)).id);
    },
    runShape,
  ),
  route(
    "GET /v1/runs",
    "Lists runs, newest first.",
    listing,
    ({ access, input }) => access.list(input),
    z.object({ runs: z.array(runShape), cursor: z.string().optional() }),
  ),
  route(
    "GET /v1/runs/:id",
    "Gives a run as it is now.",
    nothing,
    ({ access, params }) => access.get(params.id),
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
    "Answers pending items, and gives the run once it ends or pauses again.",
    REQUESTS.resume.pick({ answers: true }),
    ({ access, params, input }) => access.resume(params.id, input.answers as Answers),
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
    ({ access, params, input }) => access.steer(params.id, input.text, input.key),
    runShape,
  ),
  route(
    "POST /v1/runs/:id/fork",
    "Starts a new run with the work of this one.",
    fork,
    ({ access, params, input }) => access.fork(params.id, input),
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
    "Runs one task again, alone.",
    fork.pick({ repeatEffects: true }),
    ({ access, params, input }) => access.rerunTask(params.id, params.task, input.repeatEffects),
    runShape,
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
    for await (const event of open()) yield toFrame(event);
  } catch (error) {
    yield `event: error\ndata: ${toJson({ error: toErrorInfo(toTroupeError(error, "TRANSPORT_FAILED", "The stream failed")) })}\n\n`;
  }
}
