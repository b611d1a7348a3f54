import type { UnderlyingSource } from "node:stream/web";
import type { z } from "zod";
import type { Run, RunEvent, Whose } from "../../../../actors/index.ts";
import type { ErrorCode, ErrorInfo } from "../../../../machines/error.ts";
import { toJson } from "../../../base/json.ts";
import type { Access } from "./access.ts";

export interface RouteCall<Input> {
  readonly access: Access;
  /** Whose sessions the caller has. The operator's are those of no user. */
  readonly whose: Whose;
  /** The body of a POST, or the query of a GET, checked. */
  readonly input: Input;
  readonly params: Readonly<Record<"id" | "task" | "agent" | "chatId", string>>;
  readonly headers: Headers;
}

/** The routes are data, so that the OpenAPI document is made from the very schemas that check requests. */
export interface Route<Schema extends z.ZodType = z.ZodType> {
  readonly method: "GET" | "POST" | "DELETE";
  readonly path: string;
  readonly summary: string;
  readonly schema: Schema;
  /** The shape of a JSON reply, or the media type of another, for the OpenAPI document. */
  readonly reply?: z.ZodType | string;
  /** Anything but a Response is sent as JSON. */
  handle(call: RouteCall<z.output<Schema>>): unknown;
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

const STATUSES: Partial<Record<ErrorCode, number>> = {
  INVALID_REQUEST: 400,
  INVALID_OPTION: 400,
  INVALID_ANSWER: 400,
  UNKNOWN_PENDING: 400,
  UNSTORABLE_VALUE: 400,
  UNAUTHENTICATED: 401,
  FORBIDDEN: 403,
  UNKNOWN_ROUTE: 404,
  UNKNOWN_AGENT: 404,
  UNKNOWN_RUN: 404,
  UNKNOWN_TASK: 404,
  ALREADY_ANSWERED: 409,
  ID_CONFLICT: 409,
  RUN_ENDED: 409,
  SESSION_BUSY: 409,
  FORK_REPEATS_EFFECTS: 409,
  UNKNOWN_TOOL: 409,
  UNKNOWN_STEP: 409,
  GRAPH_CHANGED: 409,
  CODE_CHANGED: 409,
  UNKNOWN_VERSION: 409,
  RUN_PRUNED: 410,
  BODY_TOO_LARGE: 413,
  RUN_TOO_LARGE: 413,
  QUEUE_FULL: 429,
  AGENT_UNREACHABLE: 502,
  STORE_FAILED: 503,
  RUNTIME_CLOSED: 503,
};

/** A share of the queue has room again as soon as one of its runs starts. */
const RETRY_AFTER_S = 1;

/** Proxies close a connection that says nothing for long. */
const KEEP_ALIVE_MS = 15_000;

const COMMENT = ":\n\n";

export function json(value: unknown, status = 200): Response {
  return new Response(toJson(value), {
    status,
    headers: { "content-type": "application/json", "cache-control": "no-store" },
  });
}

export function errorReply(error: ErrorInfo): Response {
  return withErrorHeaders(json({ error }, STATUSES[error.code as ErrorCode] ?? 500));
}

/** Adds the headers that tell a refused client what to do. */
export function withErrorHeaders(response: Response): Response {
  if (response.status === 401) response.headers.set("www-authenticate", "Bearer");
  if (response.status === 429) response.headers.set("retry-after", `${RETRY_AFTER_S}`);
  return response;
}

/** Why a run was turned away, if its tenant had its share of the queue. Nothing was stored, so the caller may try again. */
export function queueRefusalOf({ tenantId, error }: Partial<Run>): ErrorInfo | undefined {
  return tenantId !== undefined && error?.code === "QUEUE_FULL" ? error : undefined;
}

/** Reads a new run's events until it is admitted, so that one which is turned away can still get a status code. */
export async function rejectionIn(events: AsyncIterator<RunEvent>): Promise<Run | undefined> {
  let first = await events.next();
  while (first.value?.type === "run.status" && ["PENDING", "REJECTED"].includes(first.value.status))
    first = await events.next();
  return first.value?.type === "run.settled" ? first.value.run : undefined;
}

/** Server-sent events. Nothing is pulled while the client does not read, so the run's own bounded queue is the buffer. */
export function eventStream(frames: AsyncIterator<string>, onDrop: () => void): Response {
  const encoder = new TextEncoder();
  let keepAlive: NodeJS.Timeout | undefined;
  const source: UnderlyingSource<Uint8Array> = {
    // Sent at once, so that the client has the headers while the run is silent.
    start: (controller) => controller.enqueue(encoder.encode(COMMENT)),
    async pull(controller) {
      const beat = (): void => void (controller.desiredSize === 0 && controller.enqueue(encoder.encode(COMMENT)));
      keepAlive = setInterval(beat, KEEP_ALIVE_MS).unref();
      const { done, value } = await frames.next().finally(() => clearInterval(keepAlive));
      if (done) controller.close();
      else controller.enqueue(encoder.encode(value));
    },
    cancel() {
      clearInterval(keepAlive);
      onDrop();
    },
  };
  const body = new ReadableStream(source, { highWaterMark: 0 });
  return new Response(body, {
    headers: { "content-type": "text/event-stream", "cache-control": "no-store", "x-accel-buffering": "no" },
  });
}
