import type { Run } from "../../../../actors/index.ts";
import type { ErrorInfo } from "../../../../machines/error.ts";
import { describeFailure } from "../../../tools/delegate.ts";
import { inWords } from "../../protocol/replies.ts";
import { errorReply, json, queueRefusalOf, withErrorHeaders } from "../http/route.ts";

export function whereToAnswer({ id }: Run): string {
  return `by a person in Studio's inbox or with POST /v1/runs/${encodeURIComponent(id)}/resume`;
}

export function answerOf(run: Run): string {
  return inWords(run, whereToAnswer(run));
}

export function toOpenAiUsage({ usage }: Run): object {
  return {
    prompt_tokens: usage.inputTokens,
    completion_tokens: usage.outputTokens,
    total_tokens: usage.inputTokens + usage.outputTokens,
    prompt_tokens_details: { cached_tokens: usage.cachedInputTokens ?? 0 },
    completion_tokens_details: { reasoning_tokens: usage.reasoningTokens ?? 0 },
  };
}

/** What OpenAI's shapes have no place for. */
export function extraOf({ id, status, pending }: Run): object {
  return { troupe: { id, status, pending } };
}

export function completionOf(run: Run): Response {
  if (run.error) return refusal(errorOfRun(run, run.error), statusOf(run));
  const message = { role: "assistant", content: answerOf(run), refusal: null };
  return json({
    id: run.id,
    object: "chat.completion",
    created: Math.floor(Date.parse(run.createdAt) / 1000),
    model: run.agent,
    choices: [{ index: 0, message, logprobs: null, finish_reason: "stop" }],
    usage: toOpenAiUsage(run),
    ...extraOf(run),
  });
}

/** For a run that has ended with no answer. */
export function statusOf(run: Run): number {
  if (queueRefusalOf(run)) return 429;
  return run.status === "REJECTED" || run.error?.code === "POLICY_BLOCKED" ? 400 : 500;
}

export function errorOfRun(run: Run, { code }: ErrorInfo): ErrorInfo {
  return { code, message: `Run ${run.id}: ${describeFailure(run)}` };
}

export function errorBody({ code, message }: ErrorInfo, status: number): object {
  return { error: { message, type: status < 500 ? "invalid_request_error" : "server_error", param: null, code } };
}

/** OpenAI's clients send a request again after a 409 or a 5xx unless told not to, and that would be a second run. */
export function refusal(error: ErrorInfo, status = errorReply(error).status): Response {
  const response = withErrorHeaders(json(errorBody(error, status), status));
  if (status !== 429) response.headers.set("x-should-retry", "false");
  return response;
}
