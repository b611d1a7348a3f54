import { useEffect, useState } from "preact/hooks";
import type { RunEvent } from "../actors/index.ts";
import { newId, readEvents } from "./api.ts";

/** A browser has six connections to a server for all of its tabs, so only the latest reader to ask holds one open. */
const TURNS = "troupe.live";
const RECONNECT_MS = 1000;

/** The text of the reply that a run's model is writing right now. Tabs without the live connection only poll. */
export function useLiveText(id: string | undefined, onSettled: () => void): string {
  const [text, setText] = useState("");
  useEffect(() => {
    if (id === undefined) return;
    const turns = new BroadcastChannel(TURNS);
    let turn = "";
    let stop: AbortController | undefined;
    let timer: number | undefined;
    const onEvent = (event: RunEvent): void => {
      if (event.runId !== id) return;
      if (event.type === "text.delta") setText((old) => old + event.text);
      if (["text.reset", "tool.started", "tool.waiting", "run.recovered"].includes(event.type)) setText("");
    };
    const drop = (): void => {
      stop?.abort();
      stop = undefined;
      clearTimeout(timer);
      setText("");
    };
    const connect = (): void => {
      drop();
      stop = new AbortController();
      const { signal } = stop;
      void readEvents(id, signal, onEvent)
        .then(onSettled, () => signal.aborted || setText(""))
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
  return text;
}
