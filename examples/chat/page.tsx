import { Chat, useChat } from "@ai-sdk/react";
import { DefaultChatTransport, getToolName, isToolUIPart, type UIMessage } from "ai";
import { type ReactNode, useEffect } from "react";
import { createRoot } from "react-dom/client";

type Message = UIMessage<{ status: string }>;

const api = "/agents/v1/ui/desk";
const id = "chat-1";
// With this header, a stream stays open while a manager decides.
const transport = new DefaultChatTransport<Message>({ api, headers: { "troupe-follow": "true" } });
const history: { messages: Message[] } = await (await fetch(`${api}/${id}`)).json();
// Given these options itself, `useChat` would show a message twice after a lost connection.
const chat = new Chat({ id, transport, messages: history.messages });

function Page(): ReactNode {
  const { messages, status, error, resumeStream } = useChat({ chat, resume: true });

  // The connection was lost, or text was taken back. Resuming gives the message as it now is.
  const isCutOff = status === "error" && ["RUNNING", "PAUSED"].includes(messages.at(-1)?.metadata?.status ?? "");
  useEffect(() => {
    const timer = isCutOff ? setInterval(resumeStream, 1000) : undefined;
    return () => clearInterval(timer);
  }, [isCutOff, resumeStream]);

  // `stop()` only disconnects.
  async function stop(): Promise<void> {
    await chat.stop();
    await fetch(`${api}/${id}/cancel`, { method: "POST" });
    await resumeStream();
  }

  return (
    <main>
      {messages.map((message) => (
        <Bubble key={message.id} message={message} />
      ))}
      {error && <p role="alert">{error.message}</p>}
      <form action={(form) => void chat.sendMessage({ text: String(form.get("text")) })}>
        <input name="text" aria-label="Message" required />
        <button type="submit">Send</button>
        <button type="button" onClick={stop} disabled={status !== "streaming"}>
          Stop
        </button>
      </form>
    </main>
  );
}

function Bubble({ message }: { message: Message }): ReactNode {
  return <article className={message.role}>{...message.parts.map(show)}</article>;
}

function show(part: Message["parts"][number]): ReactNode {
  if (part.type === "text") return <p>{part.text}</p>;
  if (!isToolUIPart(part)) return null;
  const waits = part.state === "approval-requested" ? "Waiting for a manager" : "Working";
  const outcome = part.state === "output-denied" ? "Declined" : (part.errorText ?? JSON.stringify(part.output));
  return (
    <fieldset>
      <legend>{getToolName(part)}</legend>
      <code>{JSON.stringify(part.input)}</code> → {outcome ?? waits}
    </fieldset>
  );
}

createRoot(document.body.appendChild(document.createElement("div"))).render(<Page />);
