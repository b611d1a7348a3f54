import type { JSX } from "preact";
import type { Run } from "../../actors/index.ts";
import type { Message } from "../../src/models/model.ts";
import { textOf } from "../format.ts";
import { usePartOf } from "../hooks.ts";
import { useLiveText } from "../live.ts";
import { Problem } from "./basics.tsx";
import { Bubble, Conversation } from "./conversation.tsx";

/** A run's conversation as it grows. A run that ended before its prompt was built has no messages. */
export function Said({ run, onChange }: { run: Run; onChange(): void }): JSX.Element {
  const { data: { messages = [] } = {}, error } = usePartOf<{ messages: Message[] }>(run, "messages");
  const liveText = useLiveText(run.status === "RUNNING" ? run.id : undefined, onChange);
  const isOutputSaid = run.output === undefined || textOf(run.output) === messages.at(-1)?.content;
  return (
    <>
      {error?.code !== "UNREACHABLE" && <Problem error={error} />}
      {messages.length === 0 && <Bubble who="user" value={run.input} />}
      <Conversation messages={messages} liveText={liveText} wasRefused={run.error?.code === "INVALID_OUTPUT"} />
      {!isOutputSaid && <Bubble who="output" value={run.output} />}
    </>
  );
}
