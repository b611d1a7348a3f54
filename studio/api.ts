import { createParser } from "eventsource-parser";
import type { Run, RunEvent } from "../actors/index.ts";

const TOKEN_KEY = "troupe.token";

/** A server that has said nothing for this long is taken to be hung. */
const READ_TIMEOUT_MS = 8000;
const ACTION_TIMEOUT_MS = 20_000;

export interface RunList {
  readonly runs: Run[];
  readonly cursor?: string;
}

export class ApiError extends Error {
  readonly code: string;

  constructor({ code, message }: { code: string; message: string }) {
    super(message);
    this.code = code;
  }
}

/** All tabs share the token, so a new one replaces the old only once the server has accepted it. */
export async function signIn(token: string): Promise<void> {
  if (!/^[ -~]+$/.test(token)) throw new Error("That is not a whole token. It may have been cut short with “…”.");
  await send("me", { signal: AbortSignal.timeout(READ_TIMEOUT_MS) }, token).catch((error) => {
    throw error.code === "UNAUTHENTICATED" ? new Error("The server does not accept that token.") : error;
  });
  localStorage.setItem(TOKEN_KEY, token);
}

export function signOut(): void {
  localStorage.removeItem(TOKEN_KEY);
  sessionStorage.clear();
  location.reload();
}

export function hasToken(): boolean {
  return localStorage.getItem(TOKEN_KEY) !== null;
}

/** The printed link carries the token after `#`, which is never sent to a server. It is taken out of the address at once. */
export function takeTokenFromLink(): string | undefined {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) history.replaceState(null, "", "#/");
  return token || undefined;
}

function unreachable(): never {
  throw new ApiError({ code: "UNREACHABLE", message: "The server does not answer. What you see may be out of date." });
}

async function send(path: string, init: RequestInit, token = localStorage.getItem(TOKEN_KEY)): Promise<Response> {
  const headers: HeadersInit = token ? { authorization: `Bearer ${token}` } : {};
  const response = await fetch(`v1/${path}`, { ...init, headers }).catch(unreachable);
  if (response.ok) return response;
  // A proxy's error page is not JSON.
  const body = await response.json().catch(() => undefined);
  throw new ApiError(body?.error ?? { code: "UNREACHABLE", message: `The server answered with ${response.status}.` });
}

export async function get<Result>(path: string): Promise<Result> {
  return (await send(path, { signal: AbortSignal.timeout(READ_TIMEOUT_MS) })).json().catch(unreachable);
}

/** A reply can be lost, so whatever is posted must be safe to post again. */
export async function post<Result>(path: string, body: object = {}): Promise<Result> {
  const signal = AbortSignal.timeout(ACTION_TIMEOUT_MS);
  return (await send(path, { method: "POST", body: JSON.stringify(body), signal })).json().catch(unreachable);
}

export function runPath(id: string, ...more: string[]): string {
  return ["runs", id, ...more].map(encodeURIComponent).join("/");
}

export function runsPath(filters: Record<string, string | number | boolean | null | undefined>): string {
  const given = Object.entries(filters).flatMap(([name, value]) => (value ? [[name, `${value}`]] : []));
  return `runs?${new URLSearchParams(given)}`;
}

/** Resolves when the run has ended or paused. */
export async function readEvents<Event = RunEvent>(
  id: string,
  signal: AbortSignal,
  onEvent: (event: Event) => void,
  stream: "events" | "parts" = "events",
): Promise<void> {
  const { body } = await send(runPath(id, stream), { signal });
  const parser = createParser({ onEvent: ({ data }) => onEvent(JSON.parse(data)) });
  await body?.pipeThrough(new TextDecoderStream()).pipeTo(new WritableStream({ write: (text) => parser.feed(text) }));
}

/**
 * The id for an action. The same action gets the same id, also after a reload, until `release` is called, so the
 * server joins a repeat to the first.
 */
export function actionId(action: unknown): { id: string; release(): void } {
  const key = `troupe.action ${JSON.stringify(action)}`;
  const id = sessionStorage.getItem(key) ?? newId();
  sessionStorage.setItem(key, id);
  return { id, release: () => sessionStorage.removeItem(key) };
}

/** `randomUUID` is missing on a page that is served over plain HTTP. */
export function newId(): string {
  return `studio-${crypto.getRandomValues(new BigUint64Array(1))[0]?.toString(36)}`;
}
