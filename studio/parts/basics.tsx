import type { ComponentChildren, JSX } from "preact";
import type { Run } from "../../actors/index.ts";
import { count, exactly, plainly, textOf, when } from "../format.ts";

/** More than this of one value is shown only on request. */
const MAX_SHOWN_CHARS = 2000;

/** How much of a run's input is shown beside its question. */
const REQUEST_CHARS = 300;

export function Status({ status }: { status: string }): JSX.Element {
  return <span class={`status ${status.toLowerCase()}`}>{status.toLowerCase()}</span>;
}

export function Time({ iso }: { iso: string }): JSX.Element {
  return (
    <time dateTime={iso} title={exactly(iso)}>
      {when(iso)}
    </time>
  );
}

export function Panel({
  title,
  aside,
  children,
}: {
  title: string;
  aside?: ComponentChildren;
  children: ComponentChildren;
}): JSX.Element {
  return (
    <section class="panel" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }): JSX.Element {
  return (
    <div class="empty">
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

interface ProblemProps {
  readonly error: { message: string } | undefined;
  /** For one that comes and goes by itself: it lies over the page, and moves nothing. */
  readonly floating?: boolean;
}

export function Problem({ error, floating }: ProblemProps): JSX.Element | null {
  return error ? (
    <p class={floating ? "problem floating" : "problem"} role="alert">
      {plainly(error.message)}
    </p>
  ) : null;
}

interface ValueProps {
  readonly value: unknown;
  readonly code?: boolean;
  /** What a person must decide on is never cut. */
  readonly whole?: boolean;
}

/** What users, models and tools wrote. It is only ever a text node. */
export function Value({ value, code = typeof value !== "string", whole }: ValueProps): JSX.Element {
  const text = code ? spellDirections(textOf(value, 2)) : textOf(value);
  const end = whole ? text.length : MAX_SHOWN_CHARS;
  return (
    <div class={code ? "value code" : "value"}>
      {text.slice(0, end)}
      {text.length > end && (
        <details>
          <summary>{count(text.length - end)} more characters</summary>
          {text.slice(end)}
        </details>
      )}
    </div>
  );
}

/** These invisible characters could show an amount's digits in another order. */
function spellDirections(text: string): string {
  return text.replace(/\p{Bidi_Control}/gu, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function Request({ run: { input } }: { run: Run }): JSX.Element | null {
  const text = textOf(input);
  return text ? <p class="request">{text.length > REQUEST_CHARS ? `${text.slice(0, REQUEST_CHARS)}…` : text}</p> : null;
}

export function Facts({ facts }: { facts: Record<string, ComponentChildren> }): JSX.Element {
  return (
    <dl class="facts">
      {Object.entries(facts).map(
        ([name, fact]) =>
          fact !== undefined && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{fact}</dd>
            </div>
          ),
      )}
    </dl>
  );
}
