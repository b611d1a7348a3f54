import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import type { Message, ToolCall } from "../../src/models/model.ts";
import { Facts, Status, Value } from "./basics.tsx";

/** How many of the latest messages are shown at first. */
const PAGE = 200;

const SPEAKERS = { user: "User", assistant: "Agent", output: "Output", refused: "Refused", input: "Input" };

interface BubbleProps {
  readonly who: keyof typeof SPEAKERS;
  readonly value: unknown;
  readonly children?: ComponentChildren;
}

export function Bubble({ who, value, children }: BubbleProps): JSX.Element {
  return (
    <div class={`message ${who}`}>
      <span class="who">{SPEAKERS[who]}</span>
      {value !== "" && <Value value={value} />}
      {children}
    </div>
  );
}

function Call({ call, next }: { call: ToolCall; next: Message | undefined }): JSX.Element {
  const result = next?.role === "tool" ? next : undefined;
  return (
    <details class={result?.isError ? "call failed" : "call"}>
      <summary>
        <code>{call.name}</code>
        {result?.isError && <Status status="failed" />}
        <span class="code muted">{call.arguments.slice(0, 200)}</span>
      </summary>
      <Facts
        facts={{
          Arguments: <Value value={call.arguments} code />,
          Result: result && <Value value={result.content} code />,
        }}
      />
    </details>
  );
}

interface Props {
  readonly messages: readonly Message[];
  readonly liveText: string;
  /** No answer among them matched the agent's schema. */
  readonly wasRefused?: boolean;
}

/** Each call is shown with its result, which follows it among the messages. */
export function Conversation({ messages, liveText, wasRefused }: Props): JSX.Element {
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
        const calls = (message.role === "assistant" && message.toolCalls) || [];
        const isRefused = wasRefused && message.role === "assistant" && calls.length === 0;
        return (
          <Bubble key={index} who={isRefused ? "refused" : message.role} value={text}>
            {calls.map((call, place) => (
              <Call key={call.id} call={call} next={messages[index + 1 + place]} />
            ))}
          </Bubble>
        );
      })}
      {liveText && <Bubble who="assistant" value={liveText} />}
    </div>
  );
}
