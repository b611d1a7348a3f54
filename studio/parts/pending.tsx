import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Pending, Run } from "../../actors/index.ts";
import { type ApiError, post, runPath } from "../api.ts";
import { askedAt, exactly, linkTo, whose } from "../format.ts";
import { useAction, useCaller } from "../hooks.ts";
import { Facts, Problem, Request, Time, Value } from "./basics.tsx";
import { blankOf, Fields, type Schema } from "./schema-form.tsx";

export const TITLES: Record<Pending["kind"], string> = {
  approval: "needs approval",
  input: "needs input",
  external: "waits for a result",
  outcome_unknown: "may or may not have happened",
  timer: "sleeps",
  signal: "waits for a signal",
};

/** The refusals that mean that the question has been closed meanwhile. */
const TOO_LATE = ["ALREADY_ANSWERED", "RUN_ENDED", "UNKNOWN_PENDING"];

const NOTE_LABELS: Partial<Record<Pending["kind"], string>> = {
  approval: "Reason, if you reject",
  external: "The result, or what went wrong",
  outcome_unknown: "What you found",
};

/** Each value that differs, by its path. */
function changesIn(before: unknown, after: unknown, path: string[] = []): string[] {
  if (JSON.stringify(before) === JSON.stringify(after)) return [];
  if (!(before instanceof Object && after instanceof Object)) {
    const [from, to] = [before, after].map((value) => JSON.stringify(value) ?? "left out");
    return [`${path.join(".")}: ${from} → ${to}`];
  }
  return Object.keys({ ...before, ...after }).flatMap((name) =>
    changesIn(Reflect.get(before, name), Reflect.get(after, name), [...path, name]),
  );
}

interface Props {
  readonly run: Run;
  readonly item: Pending;
  readonly inInbox?: boolean;
  /** Whether the card has only just come to where it is. */
  readonly settling: { readonly isSettling: boolean; check(): boolean };
  onClosed(wasLate: boolean): void;
}

/** What is asked, for whom and since when. */
function Heading({ run, item, inInbox }: Pick<Props, "run" | "item" | "inInbox">): JSX.Element {
  const { tool, kind, path, expiresAt, reason, startedAt, idempotencyKey } = item;
  return (
    <>
      <header>
        <h3>
          <code>{tool}</code> {TITLES[kind]}
        </h3>
        <p class="byline">
          <span>{path.join(" › ")}</span>
          {whose(run) && <span>for {whose(run)}</span>}
          <span>
            asked <Time iso={askedAt(run)} />
          </span>
          {expiresAt && (
            <span>
              expires <Time iso={expiresAt} />
            </span>
          )}
          {inInbox && <a href={linkTo(run.id)}>open run</a>}
        </p>
      </header>
      {inInbox && <Request run={run} />}
      {kind === "outcome_unknown" && (
        <p>
          A call was started, but no result came back, so Troupe cannot tell whether it took effect. It will not try
          again by itself. Look in the other system, then say what you found.
        </p>
      )}
      {reason && <p class="muted">{reason}</p>}
      {idempotencyKey && (
        <Facts facts={{ Started: startedAt && exactly(startedAt), "Idempotency key": <code>{idempotencyKey}</code> }} />
      )}
    </>
  );
}

/** One question for a person, with the form that answers it. */
export function PendingCard({ run, item, inInbox, settling, onClosed }: Props): JSX.Element {
  const { busy, error, act } = useAction();
  const mayAnswer = useCaller().approves !== "none" || item.kind === "input" || item.isClientSide;
  const schema = (item.schema ?? {}) as Schema;
  const [editing, setEditing] = useState(false);
  const [values, setValues] = useState(item.kind === "input" ? blankOf(schema) : item.args);
  const [note, setNote] = useState("");
  const card = useRef<HTMLFormElement>(null);
  useLayoutEffect(
    () => void (editing && card.current?.querySelector<HTMLElement>("input, select, textarea")?.focus()),
    [editing],
  );
  const changes = editing ? changesIn(item.args, values) : [];
  const said = note.trim();
  const withNote = (text: string): string => `${text} ${said}`.trim();

  async function send(answer: object): Promise<void> {
    if (item.kind === "external" && !said) throw new Error("Write the result, or what went wrong, first.");
    await post(runPath(run.id, "resume"), { answers: { [item.id]: answer }, wait: false }).then(
      () => onClosed(false),
      (refusal: ApiError) => (TOO_LATE.includes(refusal.code) ? onClosed(true) : Promise.reject(refusal)),
    );
  }

  /** Buttons, not a submit: Enter in a field must never approve a payment. */
  const button = (label: string, answer: object, isPrimary = false): JSX.Element => (
    <button
      type="button"
      class={isPrimary ? "primary" : ""}
      aria-disabled={busy || settling.isSettling}
      onClick={({ currentTarget: { form }, detail: clicks }) => {
        // A key has no clicks, and goes to the card that has the focus wherever that is.
        if (busy || clicks > 1 || (clicks === 1 && settling.check())) return;
        if (!isPrimary || form?.reportValidity()) act(() => send(answer));
      }}
    >
      {label}
    </button>
  );
  const toggleEditing = (): void => {
    setValues(item.args);
    setEditing(!editing);
  };

  return (
    <form
      ref={card}
      class={`pending ${item.kind}`}
      aria-label={`${item.tool} ${TITLES[item.kind]}`}
      onSubmit={(event) => event.preventDefault()}
    >
      <Heading run={run} item={item} inInbox={inInbox} />
      {editing ? (
        <>
          <Fields schema={schema} value={values} onChange={setValues} />
          <section class="field changes" aria-label="Changes" aria-live="polite">
            <span>Changes</span>
            <Value value={changes.join("\n") || "Nothing is changed."} code whole />
          </section>
        </>
      ) : (
        JSON.stringify(item.args) !== "{}" && <Value value={item.args} code whole />
      )}
      {item.userInput !== undefined && (
        <>
          <span class="muted">Filled in by a person</span>
          <Value value={item.userInput} code whole />
        </>
      )}
      {!mayAnswer ? (
        <p class="muted">Only an approver can answer this.</p>
      ) : item.kind === "input" ? (
        <Fields schema={schema} value={values} onChange={setValues} />
      ) : (
        <label class="field">
          <span>{NOTE_LABELS[item.kind]}</span>
          <textarea rows={1} value={note} onInput={(event) => setNote(event.currentTarget.value)} />
        </label>
      )}
      <footer hidden={!mayAnswer}>
        {item.kind === "approval" && (
          <>
            {changes.length > 0
              ? button("Approve with changes", { approve: true, args: values }, true)
              : button("Approve", { approve: true }, true)}
            {button("Reject", { approve: false, reason: said || undefined })}
            {Object.keys(schema.properties ?? {}).length > 0 && (
              <button type="button" onClick={toggleEditing}>
                {editing ? "Keep the original" : "Edit"}
              </button>
            )}
          </>
        )}
        {item.kind === "input" && button("Send", { values }, true)}
        {item.kind === "external" && (
          <>
            {button("Send result", { result: said }, true)}
            {button("Report failure", { error: said })}
          </>
        )}
        {item.kind === "outcome_unknown" && (
          <>
            {button("It happened", { result: withNote("A person has checked: it happened.") })}
            {button("It did not: run it again", { retry: true })}
            {button("It did not: leave it", { error: withNote("A person has checked: it did not happen.") })}
          </>
        )}
      </footer>
      <Problem error={error} />
    </form>
  );
}
