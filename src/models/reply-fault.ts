import type { ErrorInfo } from "../../machines/error.ts";
import type { Reply } from "./model.ts";

/** Only a reply that the model finished is an answer. */
export function faultIn({ text, refusal, finishReason, toolCalls }: Reply): ErrorInfo | undefined {
  if (refusal || finishReason === "content_filter") {
    return {
      code: "MODEL_REFUSED",
      message: `The model refused: ${refusal || "the provider's content filter stopped the reply."}`,
    };
  }
  if (finishReason === "length") {
    return {
      code: "OUTPUT_CUT_OFF",
      message: "The model's reply was cut off at its length limit. Raise the model's limit on output tokens.",
    };
  }
  if (toolCalls.length === 0 || text) return undefined;
  return {
    code: "TOOL_CALL_LIMIT",
    message: "The model went on calling tools after maxToolCalls, and gave no answer.",
  };
}
