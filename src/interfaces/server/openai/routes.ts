import { z } from "zod";
import { TroupeError } from "../../../../machines/error.ts";
import { newRunId } from "../../../runtime/executor/creation.ts";
import type { AgentInfo } from "../../../runtime/registry.ts";
import type { Access } from "../http/access.ts";
import { idForKey } from "../http/ids.ts";
import { eventStream, type Route, type RouteCall, rejectionIn, route } from "../http/route.ts";
import { completionOf } from "./replies.ts";
import { completionSchema, toRunRequest } from "./request.ts";
import { idForRequest } from "./resends.ts";
import { chunksOf } from "./stream.ts";

export const OPENAI_ROUTES: readonly Route[] = [
  route("GET /v1/models", "Lists the agents as OpenAI models.", z.looseObject({}), ({ access }) => ({
    object: "list",
    data: access.agents().map(toModel),
  })),
  route("GET /v1/models/:id", "Gives one agent as an OpenAI model.", z.looseObject({}), ({ access, params }) =>
    toModel(agentNamed(params.id, access)),
  ),
  route(
    "POST /v1/chat/completions",
    "Runs the agent named in `model`, as OpenAI's API does.",
    completionSchema,
    complete,
  ),
];

/** Errors on these paths take OpenAI's shape. The app may be mounted under a prefix. */
export function isOpenAiPath(path: string): boolean {
  return /\/v1\/(?:models(?:\/[^/]+)?|chat\/completions)$/.test(path);
}

function toModel({ name }: AgentInfo): object {
  return { id: name, object: "model", created: 0, owned_by: "troupe" };
}

function agentNamed(model: string, access: Access): AgentInfo {
  const agent = access.agents().find(({ name }) => name === model);
  if (!agent) throw new TroupeError("UNKNOWN_AGENT", `There is no model "${model}". GET /v1/models lists them.`);
  return agent;
}

async function complete({
  access,
  whose,
  input: body,
  headers,
}: RouteCall<z.output<typeof completionSchema>>): Promise<Response> {
  const { model } = body;
  const agent = agentNamed(model, access);
  const { input, ...asked } = toRunRequest(body.messages, agent);
  const key = headers.get("idempotency-key");
  // Without a tenant, the key itself is the run's id.
  const chosen = whose.tenantId === undefined ? (key ?? undefined) : undefined;
  const allowed = await access.allowStart(model, input, { ...asked, id: chosen });
  // OpenAI's clients count their tries, and send no key unless they are given one.
  const tries = headers.get("x-stainless-retry-count");
  const { tenantId, userId, scopes } = allowed;
  const request = [tenantId === undefined ? userId : [tenantId, userId], scopes, body];
  const id =
    chosen ??
    idForKey(allowed, headers) ??
    (tries === null ? newRunId() : await idForRequest(access.runtime, request, Number(tries) > 0));
  const options = { ...allowed, id };
  if (!body.stream) return completionOf(await access.runtime.run(model, input, options));

  const events = access.runtime.stream(model, input, options);
  const rejected = await rejectionIn(events);
  if (rejected) return completionOf(rejected);
  const includeUsage = body.stream_options?.include_usage ?? false;
  // Output that may be sent back for repair is not shown before it has passed.
  const isLive = agent.kind === "agent" && !agent.structured;
  return eventStream(chunksOf(events, { id, model, isLive, includeUsage }), () => void events.return?.());
}
