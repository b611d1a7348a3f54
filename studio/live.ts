import { useEffect, useState } from "preact/hooks";
import type { RunEvent } from "../actors/index.ts";
import type { ChatPart, PartsEvent, WordsPart } from "../src/interfaces/chat/parts.ts";
import { newId, readEvents } from "./api.ts";

/** A browser has six connections to a server for all of its tabs, so only the latest reader to ask holds one open. */
const TURNS = "troupe.live";
const RECONNECT_MS = 1000;

/** The text of the reply that a run's model is writing right now. */
export function useLiveText(id: string | undefined, onSettled: () => void): string {
  return useLive(id, "events", "", onSettled, (text, event: RunEvent) => {
    if (event.runId !== id) return text;
    if (event.type === "text.delta") return text + event.text;
    return ["text.reset", "tool.started", "tool.waiting", "run.recovered"].includes(event.type) ? "" : text;
  });
}

/** The parts of a run's answer, as a chat shows them. */
export function useLiveParts(id: string | undefined, onSettled: () => void): readonly ChatPart[] {
  return useLive<readonly ChatPart[], PartsEvent>(id, "parts", [], onSettled, (parts, { type, part }) => {
    const index = parts.findLastIndex((one) => one.id === part.id && one.type === part.type);
    if (index < 0) return [...parts, part];
    if (type === "retracted") return parts.toSpliced(index, 1);
    return parts.with(index, type === "wrote" ? { ...part, text: (parts[index] as WordsPart).text + part.text } : part);
  });
}

/** A fold of a stream of events. It is `empty` in a tab without the live connection, which only polls. */
function useLive<State, Event>(
  id: string | undefined,
  stream: "events" | "parts",
  empty: State,
  onSettled: () => void,
  fold: (state: State, event: Event) => State,
): State {
  const [state, setState] = useState(empty);
  useEffect(() => {
    if (id === undefined) return;
    const turns = new BroadcastChannel(TURNS);
    let turn = "";
    let stop: AbortController | undefined;
    let timer: number | undefined;
    const onEvent = (event: Event): void => setState((old) => fold(old, event));
    const drop = (): void => {
      stop?.abort();
      stop = undefined;
      clearTimeout(timer);
      setState(empty);
    };
    const connect = (): void => {
      drop();
      stop = new AbortController();
      const { signal } = stop;
      void readEvents(id, signal, onEvent, stream)
        .then(onSettled, () => signal.aborted || setState(empty))
        .then(() => {
          if (!signal.aborted) timer = window.setTimeout(connect, RECONNECT_MS);
        });
    };
    const take = (): void => {
      if (stop || document.hidden) return;
      turn = `${Date.now()} ${newId()}`;
      turns.postMessage(turn);
      connect();
    };
    turns.onmessage = ({ data }) => (data === "free" ? take() : data > turn && drop());
    const listening = new AbortController();
    for (const type of ["focus", "visibilitychange"]) addEventListener(type, take, { signal: listening.signal });
    take();
    return () => {
      if (stop) turns.postMessage("free");
      turns.close();
      listening.abort();
      drop();
    };
  }, [id]);
  return state;
}
