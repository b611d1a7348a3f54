import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Run } from "../../actors/index.ts";
import type { ChatTurn } from "../../src/interfaces/chat/parts.ts";
import type { AgentInfo } from "../../src/runtime/registry.ts";
import { actionId, get, newId, post, runPath } from "../api.ts";
import { isActive } from "../format.ts";
import { type Loaded, POLL_MS, useAction, useAgents, useGet, useLoad } from "../hooks.ts";
import { Empty, Problem } from "../parts/basics.tsx";
import { blankOf, Fields, type Schema } from "../parts/schema-form.tsx";
import { TurnView } from "../parts/turn.tsx";

const LAST_CHAT_KEY = "troupe.chat";
/** How many of the latest turns are shown at first. */
const PAGE = 20;
/** How often to look for what another tab has done. */
const QUIET_MS = 5000;
/** A reader who is this near the end of the page is kept there as it grows. */
const NEAR_END_PX = 120;

function chatLink(session: string, agent?: string): string {
  return `#/chat?${new URLSearchParams({ session, ...(agent && { agent }) })}`;
}

/** The session is in the address. Without one, the tab's last chat is opened. */
export function Chat({ query }: { query: URLSearchParams }): JSX.Element {
  const sessionId = query.get("session");
  useEffect(() => {
    if (sessionId) sessionStorage.setItem(LAST_CHAT_KEY, `#/chat?${query}`);
    else location.replace(sessionStorage.getItem(LAST_CHAT_KEY) ?? chatLink(newId()));
  }, [`${query}`]);
  return (
    <div class="narrow">
      {sessionId && <Session key={sessionId} sessionId={sessionId} named={query.get("agent")} />}
    </div>
  );
}

function Session({ sessionId, named }: { sessionId: string; named: string | null }): JSX.Element {
  const { data: { agents } = {}, error } = useAgents();
  const turns = useTurns(sessionId);
  const runs = turns.data?.turns.map(({ run }) => run) ?? [];
  const agent = agents?.find(({ name }) => name === (named ?? runs.at(-1)?.agent)) ?? agents?.[0];
  const { data: { sessions = [] } = {} } = useGet<{ sessions: { sessionId: string; title: string }[] }>(
    "sessions?limit=50",
    QUIET_MS,
  );
  const open = (link: string): void => location.assign(link);
  useFollowEnd();
  return (
    <>
      <header class="page">
        <div>
          <h1>Chat</h1>
          <p class="muted">{agent?.description ?? "Try an agent. Its tools really run."}</p>
        </div>
        <div class="actions">
          <select
            aria-label="Agent"
            value={agent?.name}
            onChange={(event) => open(chatLink(newId(), event.currentTarget.value))}
          >
            {agents?.map(({ name }) => (
              <option key={name}>{name}</option>
            ))}
          </select>
          <select
            aria-label="Session"
            value={sessionId}
            onChange={(event) => open(chatLink(event.currentTarget.value))}
          >
            {!sessions.some((one) => one.sessionId === sessionId) && <option value={sessionId}>This chat</option>}
            {sessions.map((one) => (
              <option key={one.sessionId} value={one.sessionId}>
                {one.title}
              </option>
            ))}
          </select>
          <button type="button" onClick={() => open(chatLink(newId(), agent?.name))}>
            New chat
          </button>
        </div>
      </header>
      <Problem error={error ?? turns.error} floating />
      {turns.data?.cursor && (
        <button type="button" onClick={turns.showEarlier}>
          Show earlier turns
        </button>
      )}
      <div class="conversation" aria-live="polite">
        {turns.data?.turns.map((turn) => (
          <TurnView key={turn.run.id} turn={turn} onChange={turns.reload} />
        ))}
      </div>
      {agents?.length === 0 && <Empty title="This runtime has no agents" />}
      {agent && turns.data?.turns.length === 0 && (
        <Empty title={`Say something to ${agent.name}`}>
          Each message is a run, and all of them share one session.
        </Empty>
      )}
      {agent && (
        <Composer
          key={agent.name}
          agent={agent}
          sessionId={sessionId}
          going={runs.filter(isActive)}
          onChange={turns.reload}
        />
      )}
    </>
  );
}

interface Turns {
  readonly turns: readonly ChatTurn[];
  readonly cursor?: string;
}

function useTurns(sessionId: string): Loaded<Turns> & { showEarlier(): void } {
  const [pages, setPages] = useState(1);
  const [isQuiet, setQuiet] = useState(false);
  async function load(path: string): Promise<Turns> {
    let { turns, cursor } = await get<Turns>(path);
    for (let page = 1; page < pages && cursor; page++) {
      const earlier = await get<Turns>(`${path}&cursor=${cursor}`);
      [turns, cursor] = [[...earlier.turns, ...turns], earlier.cursor];
    }
    setQuiet(!turns.some(({ run }) => isActive(run)));
    return { turns, cursor };
  }
  const path = `sessions/${encodeURIComponent(sessionId)}/turns?limit=${PAGE}`;
  const loaded = useLoad(path, load, isQuiet ? QUIET_MS : POLL_MS);
  function showEarlier(): void {
    setPages(pages + 1);
    loaded.reload();
  }
  return { ...loaded, showEarlier };
}

function useFollowEnd(): void {
  useEffect(() => {
    let height = 0;
    const observer = new ResizeObserver(() => {
      const wasAtEnd = scrollY + innerHeight >= height - NEAR_END_PX;
      height = document.documentElement.scrollHeight;
      if (wasAtEnd) scrollTo(0, height);
    });
    observer.observe(document.body);
    return () => observer.disconnect();
  }, []);
}

interface ComposerProps {
  readonly agent: AgentInfo;
  readonly sessionId: string;
  /** The turns that have not ended. */
  readonly going: readonly Run[];
  onChange(): void;
}

function Composer({ agent, sessionId, going, onChange }: ComposerProps): JSX.Element {
  const given = agent.inputSchema as Schema | undefined;
  const schema = given?.type === "string" ? undefined : given;
  const blank = schema ? blankOf(schema) : "";
  const [input, setInput] = useState(blank);
  const [sent, setSent] = useState(0);
  const { busy, error, act } = useAction();
  const form = useRef<HTMLFormElement>(null);
  const focus = (): void => form.current?.querySelector<HTMLElement>("input, textarea, select")?.focus();
  useLayoutEffect(focus, [sent]);

  async function send(): Promise<void> {
    const request = { agent: agent.name, input, sessionId, wait: false };
    const { id, release } = actionId(request);
    focus();
    const run = await post<Run>("runs", { ...request, id });
    release();
    if (run.status === "REJECTED") throw new Error(run.error?.message);
    // What was typed meanwhile is the start of the next message.
    setInput((now: unknown) => (schema || now === input ? blank : String(now).replace(String(input), "")));
    setSent(sent + 1);
    onChange();
  }
  async function stop(): Promise<void> {
    // The button may go before the reply comes, and would take the focus with it.
    focus();
    await Promise.all(going.map(({ id }) => post(runPath(id, "cancel"))));
    onChange();
  }
  return (
    <>
      <Problem error={error} />
      <form
        ref={form}
        class={schema ? "composer typed" : "composer"}
        onSubmit={(event) => {
          event.preventDefault();
          if (!busy) act(send);
        }}
      >
        {schema ? (
          <Fields key={sent} schema={schema} value={input} onChange={setInput} />
        ) : (
          <input
            aria-label="Message"
            placeholder="Message"
            required
            autocomplete="off"
            value={String(input)}
            onInput={(event) => setInput(event.currentTarget.value)}
          />
        )}
        {going.length > 0 && (
          <button type="button" onClick={() => act(stop)}>
            Stop
          </button>
        )}
        <button type="submit" class="primary" aria-disabled={busy}>
          Send
        </button>
      </form>
    </>
  );
}
