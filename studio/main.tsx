import { type JSX, render } from "preact";
import { takeTokenFromLink } from "./api.ts";
import { needsPerson } from "./format.ts";
import { useRoute } from "./hooks.ts";
import { Empty } from "./parts/basics.tsx";
import { Board } from "./views/board.tsx";
import { Chat } from "./views/chat.tsx";
import { Inbox, useWaiting } from "./views/inbox.tsx";
import { RunPage } from "./views/run.tsx";
import { SignIn } from "./views/sign-in.tsx";

const PAGES = [
  { path: "", title: "Runs", key: "r" },
  { path: "inbox", title: "Inbox", key: "i" },
  { path: "chat", title: "Chat", key: "c" },
];

function onKey(event: KeyboardEvent): void {
  if (
    event.ctrlKey ||
    event.metaKey ||
    event.altKey ||
    (event.target as Element).closest("input, textarea, select, dialog")
  )
    return;
  const page = PAGES.find(({ key }) => key === event.key);
  if (page) location.hash = `#/${page.path}`;
  if (event.key === "/") document.querySelector<HTMLElement>("input[type=search]")?.focus();
  if (page || event.key === "/") event.preventDefault();
}

function App(): JSX.Element {
  const {
    parts: [page = "", id],
    query,
  } = useRoute();
  const waiting = useWaiting(page === "inbox");
  if (waiting.error?.code === "UNAUTHENTICATED") return <SignIn onToken={waiting.reload} />;

  const count = waiting.data?.runs.reduce((sum, run) => sum + run.pending.filter(needsPerson).length, 0) ?? 0;
  return (
    <>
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
              {path === "inbox" && count > 0 && (
                <span class="count">
                  {count}
                  {waiting.data?.more && "+"}
                </span>
              )}
            </a>
          ))}
        </nav>
      </header>
      <main>
        {page === "" ? (
          <Board query={query} />
        ) : page === "runs" && id ? (
          <RunPage key={id} id={id} />
        ) : page === "inbox" ? (
          <Inbox waiting={waiting} />
        ) : page === "chat" ? (
          <Chat />
        ) : (
          <Empty title="There is no such page">
            <a href="#/">Go to the runs</a>
          </Empty>
        )}
      </main>
    </>
  );
}

takeTokenFromLink();
addEventListener("hashchange", takeTokenFromLink);
addEventListener("keydown", onKey);
render(<App />, document.body);
