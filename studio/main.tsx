import { type JSX, render } from "preact";
import type { Caller } from "../src/interfaces/server/http/access.ts";
import { hasToken, signIn, signOut, takeTokenFromLink } from "./api.ts";
import { count } from "./format.ts";
import { CallerContext, type Loaded, useGet, useRoute, useTitle } from "./hooks.ts";
import { Empty, Problem } from "./parts/basics.tsx";
import type { OpenQuestion } from "./parts/questions.tsx";
import { Board } from "./views/board.tsx";
import { Chat } from "./views/chat.tsx";
import { Inbox, useWaiting } from "./views/inbox.tsx";
import { Overview } from "./views/overview.tsx";
import { RunPage } from "./views/run.tsx";
import { SignIn } from "./views/sign-in.tsx";

const PAGES = [
  { path: "", title: "Runs", key: "r" },
  { path: "inbox", title: "Inbox", key: "i" },
  { path: "chat", title: "Chat", key: "c" },
  { path: "overview", title: "Overview", key: "o" },
];

function onKey(event: KeyboardEvent): void {
  if (
    event.ctrlKey ||
    event.metaKey ||
    event.altKey ||
    (event.target as Element).closest("form, input, select, dialog")
  )
    return;
  const page = PAGES.find(({ key }) => key === event.key);
  if (page) location.hash = `#/${page.path}`;
  if (event.key === "/") document.querySelector<HTMLElement>("input[type=search]")?.focus();
  if (page || event.key === "/") event.preventDefault();
}

function App({ refusal }: { refusal?: Error }): JSX.Element {
  const { parts, query } = useRoute();
  const [page = ""] = parts;
  const caller = useGet<Caller>("me", 0);
  const waiting = useWaiting(page === "inbox");
  useTitle(page === "runs" ? undefined : (PAGES.find(({ path }) => path === page)?.title ?? "No such page"));
  if ((waiting.error ?? caller.error)?.code === "UNAUTHENTICATED") return <SignIn refusal={refusal} />;

  return (
    <CallerContext.Provider value={caller.data}>
      <header class="top">
        <a class="brand" href="#/">
          Troupe <span>Studio</span>
        </a>
        <nav aria-label="Pages">
          {PAGES.map(({ path, title, key }) => (
            <a
              key={path}
              href={`#/${path}`}
              aria-current={path === (page === "runs" ? "" : page) ? "page" : undefined}
              title={`Press ${key}`}
            >
              {title}
              {path === "inbox" && waiting.total > 0 && <span class="count">{count(waiting.total)}</span>}
            </a>
          ))}
        </nav>
        <span class="caller muted">
          {caller.data && (caller.data.userId ?? "operator")}
          {hasToken() && (
            <button type="button" onClick={signOut}>
              Sign out
            </button>
          )}
        </span>
      </header>
      <main>{caller.data ? pageAt(parts, query, waiting) : <Problem error={caller.error} />}</main>
    </CallerContext.Provider>
  );
}

function pageAt([page = "", id]: string[], query: URLSearchParams, waiting: Loaded<OpenQuestion[]>): JSX.Element {
  if (page === "") return <Board query={query} />;
  if (page === "runs" && id) return <RunPage key={id} id={id} />;
  if (page === "inbox") return <Inbox waiting={waiting} />;
  if (page === "chat") return <Chat query={query} />;
  if (page === "overview") return <Overview />;
  return (
    <Empty title="There is no such page">
      <a href="#/">Go to the runs</a>
    </Empty>
  );
}

/** A link's token is tried before anything is asked with the old one. */
async function start(token: string | undefined): Promise<void> {
  const refusal = token === undefined ? undefined : await signIn(token).catch((error: Error) => error);
  render(<App key={token} refusal={refusal ?? undefined} />, document.body);
}

addEventListener("hashchange", () => {
  const token = takeTokenFromLink();
  if (token) void start(token);
});
addEventListener("keydown", onKey);
void start(takeTokenFromLink());
