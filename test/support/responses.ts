// Replies of the Responses API, for mockOpenAI.

export const message = (text, more = {}) => ({
  type: "message",
  id: "msg_1",
  role: "assistant",
  content: [{ type: "output_text", text }],
  ...more,
});

export const functionCall = (name, args = "{}", call_id = "call_1") => ({
  type: "function_call",
  id: `fc_${call_id}`,
  call_id,
  name,
  arguments: args,
});

/** Plain or streamed, as the request asks. */
export function responding(output, more = {}) {
  const response = { status: "completed", output, usage: { input_tokens: 10, output_tokens: 5 }, ...more };
  const events = output.flatMap((item) => [
    ...(item.type === "message" ? item.content[0].text.split(/(?<= )/) : []).map((delta) => ({
      type: "response.output_text.delta",
      delta,
    })),
    { type: "response.output_item.done", item },
  ]);
  return ({ stream }) =>
    stream
      ? { chunks: [...events, { type: `response.${response.status}`, response }], end: "close" }
      : { body: response };
}
