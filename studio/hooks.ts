import { createContext } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import type { Run } from "../actors/index.ts";
import type { Caller } from "../src/interfaces/server/http/access.ts";
import type { AgentInfo } from "../src/runtime/registry.ts";
import { type ApiError, get, runPath } from "./api.ts";
import { isActive } from "./format.ts";

/** Runs change in other processes too, so views ask again rather than listen to this one. */
export const POLL_MS = 1000;

/** After a slow read, a view that polls each second rests this many times as long, so that it cannot keep the server busy. */
const REST_FACTOR = 4;

export interface Loaded<Data> {
  readonly data?: Data;
  readonly error?: ApiError;
  reload(): void;
}

/**
 * Loads now, and again after each `everyMs` while the page is visible, until it is final. A failure is tried again.
 * `key` says when it is another thing.
 */
export function useLoad<Data>(
  key: string | undefined,
  load: (key: string) => Promise<Data>,
  everyMs = POLL_MS,
  isFinal: (data: Data) => boolean = () => everyMs === 0,
): Loaded<Data> {
  const [state, setState] = useState<{ key?: string; data?: Data; error?: ApiError }>({});
  const [round, setRound] = useState(0);
  useEffect(() => {
    if (key === undefined) return;
    let timer: number | undefined;
    let isCurrent = true;
    const ask = async (isFirst: boolean): Promise<void> => {
      let isDone = false;
      let restMs = 0;
      const start = performance.now();
      if (isFirst || !document.hidden) {
        await load(key).then(
          (data) => {
            isDone = isFinal(data);
            restMs = (performance.now() - start) * REST_FACTOR * (everyMs / POLL_MS);
            if (isCurrent) setState({ key, data });
          },
          (error) => isCurrent && setState((old) => ({ key, data: old.key === key ? old.data : undefined, error })),
        );
      }
      if (isCurrent && !isDone) timer = window.setTimeout(ask, Math.max(everyMs || POLL_MS, restMs), false);
    };
    void ask(true);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [key, round, everyMs]);
  return { ...(state.key === key && state), reload: () => setRound((n) => n + 1) };
}

export function useGet<Data>(path: string | undefined, everyMs?: number): Loaded<Data> {
  return useLoad<Data>(path, get, everyMs);
}

/** A run, kept up to date until it has ended. */
export function useRun(id: string): Loaded<Run> {
  return useLoad<Run>(runPath(id), get, POLL_MS, (run) => !isActive(run));
}

/** What belongs to a run. The change of pace at the run's end reads it one last time. */
export function usePartOf<Data>(run: Run, ...path: string[]): Loaded<Data> {
  return useGet<Data>(runPath(run.id, ...path), isActive(run) ? POLL_MS : 0);
}

/** A button's work: whether it is under way, and what went wrong. */
export function useAction(): {
  busy: boolean;
  error?: Error & { code?: string };
  act(work: () => Promise<unknown>): void;
} {
  const [state, setState] = useState<{ busy: boolean; error?: Error }>({ busy: false });
  const act = (work: () => Promise<unknown>): void => {
    setState({ busy: true });
    Promise.resolve()
      .then(work)
      .then(
        () => setState({ busy: false }),
        (error) => setState({ busy: false, error }),
      );
  };
  return { ...state, act };
}

export function useTitle(title: string | undefined): void {
  useEffect(() => {
    if (title) document.title = `${title} · Troupe Studio`;
  }, [title]);
}

export function useAgents(): Loaded<{ agents: AgentInfo[] }> {
  return useGet("agents", 0);
}

/** A graph and a workflow have no model, and so no conversation. An agent that the server lacks is judged by its run. */
export function useHasModel(run: Run): boolean {
  const kind = useAgents().data?.agents.find(({ name }) => name === run.agent)?.kind;
  return kind === undefined ? !run.tasks : kind !== "graph" && kind !== "workflow";
}

export const CallerContext = createContext<Caller | undefined>(undefined);

/** No page is drawn before the caller is known, so that none offers what would be refused. */
export function useCaller(): Caller {
  return useContext(CallerContext) as Caller;
}

/** An approver sees what waits in another's run, and nothing else of it. */
export function useOwns({ userId }: Run): boolean {
  const caller = useCaller();
  return caller.isOperator || caller.userId === userId;
}

export function useRoute(): { parts: string[]; query: URLSearchParams } {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const update = (): void => setHash(location.hash);
    addEventListener("hashchange", update);
    // An effect starts after the first paint, and the address may have changed before that.
    update();
    return () => removeEventListener("hashchange", update);
  }, []);
  const [path = "", query] = hash.slice(1).split("?");
  try {
    return { parts: path.split("/").filter(Boolean).map(decodeURIComponent), query: new URLSearchParams(query) };
  } catch {
    // A link that was cut in the middle of an escape names no page.
    return { parts: [path], query: new URLSearchParams() };
  }
}
