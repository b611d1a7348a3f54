import { type JSX, render } from "preact";
import { signIn, takeTokenFromLink } from "./api.ts";
import { useRoute, useTitle } from "./hooks.ts";
import { Empty } from "./parts/basics.tsx";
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
  const {
    parts: [page = "", id],
    query,
  } = useRoute();
  const waiting = useWaiting(page === "inbox");
  useTitle(page === "runs" ? undefined : (PAGES.find(({ path }) => path === page)?.title ?? "No such page"));
  if (waiting.error?.code === "UNAUTHENTICATED") return <SignIn refusal={refusal} onToken={waiting.reload} />;

  const count = waiting.data?.length ?? 0;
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
              {path === "inbox" && count > 0 && <span class="count">{count.toLocaleString("en")}</span>}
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
          <Chat query={query} />
        ) : page === "overview" ? (
          <Overview />
        ) : (
          <Empty title="There is no such page">
            <a href="#/">Go to the runs</a>
          </Empty>
        )}
      </main>
    </>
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
