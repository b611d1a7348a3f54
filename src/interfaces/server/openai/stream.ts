import type { Run, RunEvent } from "../../../../actors/index.ts";
import { type ErrorInfo, TroupeError, toErrorInfo, toTroupeError } from "../../../../machines/error.ts";
import { toJson } from "../../../base/json.ts";
import { answerOf, errorBody, errorOfRun, extraOf, statusOf, toOpenAiUsage } from "./replies.ts";

export interface StreamOptions {
  readonly id: string;
  readonly model: string;
  /** Sends text as it is written. Otherwise the answer is sent whole, at the end. */
  readonly isLive: boolean;
  readonly includeUsage: boolean;
}

/** A run's events as the frames of a streamed completion. One that fails ends with an error, and no finish_reason. */
export async function* chunksOf(events: AsyncIterable<RunEvent>, options: StreamOptions): AsyncGenerator<string> {
  const { id, model, includeUsage } = options;
  const head = { id, object: "chat.completion.chunk", created: Math.floor(Date.now() / 1000), model };
  const chunk = (delta: object, finish_reason: string | null = null, extra?: object): string =>
    frame({ ...head, choices: [{ index: 0, delta, logprobs: null, finish_reason }], ...extra });
  const fail = (error: ErrorInfo, status = 500): string => frame(errorBody(error, status));

  yield chunk({ role: "assistant", content: "" });
  try {
    for await (const piece of piecesOf(events, options)) {
      if (typeof piece === "string") yield chunk({ content: piece });
      else if (piece.error) yield fail(errorOfRun(piece, piece.error), statusOf(piece));
      else {
        yield chunk({}, "stop", extraOf(piece));
        if (includeUsage) yield frame({ ...head, choices: [], usage: toOpenAiUsage(piece) });
        yield "data: [DONE]\n\n";
      }
    }
  } catch (error) {
    yield fail(toErrorInfo(toTroupeError(error, "TRANSPORT_FAILED", "The stream failed")));
  }
}

/** The root's text in pieces, and then the run. */
async function* piecesOf(events: AsyncIterable<RunEvent>, { id, isLive }: StreamOptions): AsyncGenerator<string | Run> {
  let run: Run | undefined;
  /** What has been sent since the latest tool call. What the model said before a call stays true. */
  let draft = "";
  let gap = "";
  for await (const event of events) {
    if (event.runId !== id) continue;
    if (event.type === "run.settled") run = event.run;
    else if (event.type === "tool.started" && draft) [draft, gap] = ["", "\n\n"];
    else if (event.type === "text.reset" && draft) throw retracted(id);
    else if (event.type === "text.delta" && isLive) {
      yield draft ? event.text : gap + event.text;
      draft += event.text;
    }
  }
  if (!run) return;
  const answer = run.error ? "" : answerOf(run);
  if (!draft.endsWith(answer)) yield (draft ? "\n\n" : gap) + answer;
  yield run;
}

function retracted(id: string): TroupeError {
  return new TroupeError(
    "TRANSPORT_FAILED",
    `Run ${id} took back text that this stream had sent, so drop that text. The run goes on: ` +
      `read its answer with GET /v1/runs/${encodeURIComponent(id)}, and do not start it again.`,
  );
}

function frame(value: object): string {
  return `data: ${toJson(value)}\n\n`;
}
