export const user = { role: "user", content: "Hello" };

export const calling = (...ids) => ({
  role: "assistant",
  content: "",
  toolCalls: ids.map((id) => ({ id, name: "refund", arguments: "{}" })),
});

export const result = (id) => ({ role: "tool", toolCallId: id, name: "refund", content: "Paid." });

/** Makes one request of a model, as the runtime would. */
export function ask(model, { signal = new AbortController().signal, onText = () => {}, ...request } = {}) {
  return model.generate({ messages: [user], tools: [], ...request }, { signal, onText });
}
