import type { Additions, RunContext } from "../../../actors/index.ts";
import type { PipelineState } from "../../pipeline/state.ts";
import { voiceOf } from "../../pipeline/voice.ts";

/** Makes `answer` the run's. Readers were last shown `shown`, unless a failed revision has taken that back. */
export function settleOn(
  answer: string,
  shown: string,
  state: PipelineState,
  context: RunContext,
): Additions<PipelineState> {
  if (answer !== shown || !context.text) {
    const voice = voiceOf(state, context);
    voice?.reset();
    voice?.say(answer);
    voice?.end?.(true);
  }
  return answer === state.output ? {} : { output: answer, revised: answer };
}
