import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Run } from "../../actors/index.ts";
import type { AgentInfo } from "../../src/runtime/registry.ts";
import { post } from "../api.ts";
import { isActive, linkTo } from "../format.ts";
import { useAction, useGet, useLiveText, useRun } from "../hooks.ts";
import { Empty, Problem, Status } from "../parts/basics.tsx";
import { Bubble } from "../parts/conversation.tsx";
import { PendingList } from "../parts/pending.tsx";
import { Fields, readFields, type Schema } from "../parts/schema-form.tsx";

export function Chat(): JSX.Element {
  const { data, error } = useGet<{ agents: AgentInfo[] }>("agents", 0);
  const [name, setName] = useState<string>();
  const agent = data?.agents.find((candidate) => candidate.name === (name ?? candidate.name));
  return (
    <div class="narrow">
      <header class="page">
        <div>
          <h1>Chat</h1>
          <p class="muted">{agent?.description ?? "Try an agent. Its tools really run."}</p>
        </div>
        <select aria-label="Agent" onChange={(event) => setName(event.currentTarget.value)}>
          {data?.agents.map((option) => (
            <option key={option.name}>{option.name}</option>
          ))}
        </select>
      </header>
      <Problem error={error} />
      {agent ? <Session key={agent.name} agent={agent} /> : data && <Empty title="This runtime has no agents" />}
    </div>
  );
}

function Session({ agent }: { agent: AgentInfo }): JSX.Element {
  const [sessionId] = useState(() => `studio-${crypto.getRandomValues(new Uint32Array(2)).join("")}`);
  const [turns, setTurns] = useState<string[]>([]);
  const { busy, error, act } = useAction();
  const given = agent.inputSchema as Schema | undefined;
  const schema = given?.type === "string" ? undefined : given;

  async function send(form: HTMLFormElement): Promise<void> {
    const input = schema ? readFields(form, schema) : new FormData(form).get("message");
    const { id } = await post<Run>("runs", { agent: agent.name, input, sessionId, wait: false });
    setTurns((earlier) => [...earlier, id]);
    form.reset();
  }
  return (
    <>
      <div class="conversation" aria-live="polite">
        {turns.map((id) => (
          <Turn key={id} id={id} />
        ))}
      </div>
      {turns.length === 0 && (
        <Empty title={`Say something to ${agent.name}`}>
          Each message is a run, and all of them share one session.
        </Empty>
      )}
      <Problem error={error} />
      <form
        class={schema ? "composer typed" : "composer"}
        onSubmit={(event) => {
          event.preventDefault();
          const form = event.currentTarget;
          act(() => send(form));
        }}
      >
        {schema ? (
          <Fields schema={schema} />
        ) : (
          <input name="message" aria-label="Message" placeholder="Message" required autocomplete="off" />
        )}
        <button type="submit" class="primary" disabled={busy}>
          Send
        </button>
      </form>
    </>
  );
}

function Turn({ id }: { id: string }): JSX.Element | null {
  const { data: run, error, reload } = useRun(id);
  const liveText = useLiveText(run && isActive(run) && run.status !== "PAUSED" ? id : undefined, reload);
  if (!run) return <Problem error={error} />;
  return (
    <>
      <Bubble who="user" value={run.input} />
      <PendingList run={run} onAnswered={reload} />
      {(run.output !== undefined || liveText) && <Bubble who="assistant" value={run.output ?? liveText} />}
      <Problem error={error ?? run.error} />
      <p class="muted">
        <Status status={run.status} /> <a href={linkTo(id)}>Open run</a>
      </p>
    </>
  );
}
