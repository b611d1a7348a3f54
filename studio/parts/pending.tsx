import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Pending, Run } from "../../actors/index.ts";
import { post, runPath } from "../api.ts";
import { linkTo, needsPerson, when } from "../format.ts";
import { useAction } from "../hooks.ts";
import { Panel, Problem, Value } from "./basics.tsx";
import { Fields, readFields, type Schema, type Values } from "./schema-form.tsx";

const TITLES: Record<Pending["kind"], string> = {
  approval: "needs approval",
  input: "needs input",
  external: "waits for a result",
  outcome_unknown: "may or may not have happened",
  timer: "sleeps",
  signal: "waits for a signal",
};

/** Everything that a run waits for. A child's questions are answered on its root. */
export function PendingList({ run, onAnswered }: { run: Run; onAnswered(): void }): JSX.Element {
  const questions = run.pending.filter(needsPerson);
  const waits = run.pending.filter((item) => !needsPerson(item));
  return (
    <>
      {run.parentId
        ? questions.length > 0 && <p class="muted">What this run waits for is answered on the run that started it.</p>
        : questions.map((item) => <PendingCard key={item.id} run={run} item={item} onAnswered={onAnswered} />)}
      {waits.length > 0 && (
        <Panel title="Waiting">
          {waits.map(({ id, tool, kind, path, wakeAt, reason }) => (
            <p key={id}>
              <code>{tool}</code> {TITLES[kind]}
              {wakeAt && ` until ${new Date(wakeAt).toLocaleString()}`}{" "}
              <span class="muted">
                {path.length > 1 && path.join(" › ")} {reason}
              </span>
            </p>
          ))}
        </Panel>
      )}
    </>
  );
}

/** One question for a person, with the form that answers it. */
export function PendingCard({
  run,
  item,
  onAnswered,
  linked,
}: {
  run: Run;
  item: Pending;
  onAnswered(): void;
  linked?: boolean;
}): JSX.Element {
  const { busy, error, act } = useAction();
  const [editing, setEditing] = useState(false);
  const schema = (item.schema ?? {}) as Schema;

  function answerOf(form: HTMLFormElement, choice: string): object {
    const note = String(new FormData(form).get(":note") ?? "");
    if (choice === "approve")
      return editing ? { approve: true, args: readFields(form, schema, item.args as Values) } : { approve: true };
    if (choice === "reject") return note ? { approve: false, reason: note } : { approve: false };
    if (choice === "values") return { values: readFields(form, schema) };
    if (choice === "retry") return { retry: true };
    return choice === "result" ? { result: note || "Done." } : { error: note || "It did not happen." };
  }

  /** Buttons, not a submit: Enter in a field must never approve a payment. */
  const button = (choice: string, label: string, kind = ""): JSX.Element => (
    <button
      type="button"
      class={kind}
      disabled={busy}
      onClick={({ currentTarget: { form }, detail: clicks }) => {
        // The second half of a double click may land on the next card, which has moved up.
        if (clicks > 1) return;
        if (!form || (choice !== "reject" && !form.reportValidity())) return;
        act(() => post(runPath(run.id, "resume"), { answers: { [item.id]: answerOf(form, choice) } }).then(onAnswered));
      }}
    >
      {label}
    </button>
  );
  const note = (label: string): JSX.Element => (
    <label class="field">
      <span>{label}</span>
      <input name=":note" autocomplete="off" />
    </label>
  );

  return (
    <form
      class={`pending ${item.kind}`}
      aria-label={`${item.tool} ${TITLES[item.kind]}`}
      onSubmit={(event) => event.preventDefault()}
    >
      <header>
        <h3>
          <code>{item.tool}</code> {TITLES[item.kind]}
        </h3>
        <span class="muted">
          {item.path.join(" › ")}
          {run.userId && ` · for ${run.userId}`}
          {item.expiresAt && ` · expires ${when(item.expiresAt)}`}
          {linked && (
            <>
              {" "}
              · <a href={linkTo(run.id)}>open run</a>
            </>
          )}
        </span>
      </header>
      {item.kind === "outcome_unknown" && (
        <p>
          This call was started, but no result came back, so Troupe cannot tell whether it took effect. It will not try
          again by itself. Look in the other system, then say what you found. <span class="muted">{item.reason}</span>
        </p>
      )}
      {editing ? (
        <Fields schema={schema} values={item.args as Values} />
      ) : (
        JSON.stringify(item.args) !== "{}" && <Value value={item.args} code whole />
      )}
      {item.userInput !== undefined && (
        <>
          <span class="muted">Filled in by a person</span>
          <Value value={item.userInput} code whole />
        </>
      )}
      {item.kind === "input" ? (
        <Fields schema={schema} />
      ) : (
        note(item.kind === "approval" ? "Reason, if you reject" : "The result, or what went wrong")
      )}
      <Problem error={error} />
      <footer>
        {item.kind === "approval" && (
          <>
            {button("approve", editing ? "Approve with changes" : "Approve", "primary")}
            {button("reject", "Reject")}
            {schema.properties && (
              <button type="button" onClick={() => setEditing(!editing)}>
                {editing ? "Keep the original" : "Edit"}
              </button>
            )}
          </>
        )}
        {item.kind === "input" && button("values", "Send", "primary")}
        {item.kind === "external" && (
          <>
            {button("result", "Send result", "primary")}
            {button("error", "Report failure")}
          </>
        )}
        {item.kind === "outcome_unknown" && (
          <>
            {button("result", "It happened")}
            {button("retry", "It did not: run it again")}
            {button("error", "It did not: leave it")}
          </>
        )}
      </footer>
    </form>
  );
}
