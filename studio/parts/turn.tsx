import type { JSX } from "preact";
import type { AgentWork, CallPart, ChatPart, ChatTurn } from "../../src/interfaces/chat/parts.ts";
import { linkTo, textOf } from "../format.ts";
import { useLiveParts } from "../live.ts";
import { Problem, Status, Value } from "./basics.tsx";
import { Bubble } from "./conversation.tsx";
import { PendingList } from "./questions.tsx";

const SUMMARY_CHARS = 200;

/** A message and its answer, from the same view of the journal that chat front ends get. */
export function TurnView({
  turn: { message, parts, run },
  onChange,
}: {
  turn: ChatTurn;
  onChange(): void;
}): JSX.Element {
  const live = useLiveParts(run.status === "RUNNING" ? run.id : undefined, onChange);
  const files = message.attachments?.map(({ name }) => `[${name ?? "attachment"}]`) ?? [];
  return (
    <>
      <Bubble who="user" value={[message.text, ...files].join("\n")} />
      {(live.length < parts.length ? parts : live).map((part) => (
        <Part key={`${part.type} ${part.id}`} part={part} />
      ))}
      <PendingList run={run} onAnswered={onChange} />
      <Problem error={run.error} />
      <p class="muted">
        <Status status={run.status} /> <a href={linkTo(run.id)}>Open run</a>
      </p>
    </>
  );
}

function Part({ part }: { part: ChatPart }): JSX.Element | null {
  switch (part.type) {
    case "step":
      return null;
    case "text":
      return <Bubble who="assistant" value={part.text} />;
    case "reasoning":
      return <Folded name="reasoning" brief={part.text} values={[part.text]} />;
    case "output":
      return <Bubble who="output" value={part.data} />;
    case "call":
      return part.status === "moved" ? null : <Call call={part} />;
    case "agent":
      return <SubAgent work={part.data as AgentWork} />;
    case "task": {
      const { task, status } = part.data as { task: string; status: string };
      return <Folded name={task} statuses={[status]} brief="task" values={[]} />;
    }
    case "source":
      return <Folded name="source" brief={part.source.source} values={[part.source]} />;
  }
}

function Call({ call: { tool, input, output, status, isApproved } }: { call: CallPart }): JSX.Element {
  const statuses = [...(isApproved ? ["approved"] : []), status === "denied" ? "not approved" : status];
  return <Folded name={tool} statuses={statuses} brief={textOf(input)} values={[input, output]} />;
}

function SubAgent({ work: { agent, status, text, calls, agents } }: { work: AgentWork }): JSX.Element {
  return (
    <>
      <Folded
        name={agent}
        statuses={[status]}
        brief={text?.slice(-SUMMARY_CHARS) ?? "agent"}
        values={Object.values(calls)}
      />
      {agents.map((work) => (
        <SubAgent key={work.runId} work={work} />
      ))}
    </>
  );
}

interface FoldedProps {
  readonly name: string;
  readonly statuses?: readonly string[];
  readonly brief: string;
  readonly values: readonly unknown[];
}

function Folded({ name, statuses = [], brief, values }: FoldedProps): JSX.Element {
  return (
    <details class={statuses.includes("failed") ? "call failed" : "call"}>
      <summary>
        <code>{name}</code>
        {statuses.map((status) => (
          <Status key={status} status={status} />
        ))}
        <span class="code muted">{brief.slice(0, SUMMARY_CHARS)}</span>
      </summary>
      {values.map((value, index) => value !== undefined && <Value key={index} value={value} code />)}
    </details>
  );
}
