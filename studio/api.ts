import { createParser } from "eventsource-parser";
import type { RunEvent } from "../actors/index.ts";

const TOKEN_KEY = "troupe.token";

export class ApiError extends Error {
  readonly code: string;

  constructor({ code, message }: { code: string; message: string }) {
    super(message);
    this.code = code;
  }
}

export function rememberToken(token: string): void {
  localStorage.setItem(TOKEN_KEY, token);
}

/** The printed link carries the token after `#`, which is never sent to a server. It is taken out of the address at once. */
export function takeTokenFromLink(): void {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  rememberToken(token);
  history.replaceState(null, "", "#/");
}

async function send(path: string, init: RequestInit): Promise<Response> {
  const token = localStorage.getItem(TOKEN_KEY);
  const response = await fetch(`v1/${path}`, {
    ...init,
    headers: token ? { authorization: `Bearer ${token}` } : {},
  }).catch((error) => {
    throw init.signal?.aborted
      ? error
      : new ApiError({ code: "UNREACHABLE", message: "The server does not answer. Is it still running?" });
  });
  if (response.ok) return response;
  // A proxy's error page is not JSON.
  const body = await response.json().catch(() => undefined);
  throw new ApiError(body?.error ?? { code: "UNREACHABLE", message: `The server answered with ${response.status}.` });
}

export async function get<Result>(path: string): Promise<Result> {
  return (await send(path, {})).json();
}

export async function post<Result>(path: string, body: object = {}): Promise<Result> {
  return (await send(path, { method: "POST", body: JSON.stringify(body) })).json();
}

export function runPath(id: string, ...more: string[]): string {
  return ["runs", id, ...more].map(encodeURIComponent).join("/");
}

/** Resolves when the run has ended or paused. */
export async function readEvents(id: string, signal: AbortSignal, onEvent: (event: RunEvent) => void): Promise<void> {
  const { body } = await send(runPath(id, "events"), { signal });
  const parser = createParser({ onEvent: ({ data }) => onEvent(JSON.parse(data)) });
  await body?.pipeThrough(new TextDecoderStream()).pipeTo(new WritableStream({ write: (text) => parser.feed(text) }));
}
