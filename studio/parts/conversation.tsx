import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Message } from "../../src/models/model.ts";
import { Status, Value } from "./basics.tsx";

/** How many of the latest messages are shown at first. */
const PAGE = 200;

const SPEAKERS = { user: "User", assistant: "Agent", output: "Output" };

export function Bubble({ who, value }: { who: keyof typeof SPEAKERS; value: unknown }): JSX.Element {
  return (
    <div class={`message ${who}`}>
      <span class="who">{SPEAKERS[who]}</span>
      <Value value={value} />
    </div>
  );
}

/** Each call is shown with its result, which follows it among the messages. */
export function Conversation({ messages, liveText }: { messages: readonly Message[]; liveText: string }): JSX.Element {
  const [shown, setShown] = useState(PAGE);
  const first = Math.max(messages.length - shown, 0);
  return (
    <div class="conversation">
      {first > 0 && (
        <button type="button" onClick={() => setShown(shown + PAGE)}>
          Show earlier messages
        </button>
      )}
      {messages.map((message, index) => {
        if (index < first || message.role === "system" || message.role === "tool") return null;
        const text =
          typeof message.content === "string"
            ? message.content
            : message.content.map((part) => (part.type === "text" ? part.text : "[attachment]")).join("\n");
        return (
          <div key={index}>
            {text && <Bubble who={message.role} value={text} />}
            {message.role === "assistant" &&
              message.toolCalls?.map((call, place) => {
                const result = messages[index + 1 + place];
                return (
                  <details key={call.id} class={result?.role === "tool" && result.isError ? "call failed" : "call"}>
                    <summary>
                      <code>{call.name}</code>
                      {result?.role === "tool" && result.isError && <Status status="failed" />}
                      <span class="code muted">{call.arguments.slice(0, 200)}</span>
                    </summary>
                    <Value value={call.arguments} code />
                    {result?.role === "tool" && <Value value={result.content} code />}
                  </details>
                );
              })}
          </div>
        );
      })}
      {liveText && <Bubble who="assistant" value={liveText} />}
    </div>
  );
}
