import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Run } from "../../actors/index.ts";
import { actionId, get, post, runPath } from "../api.ts";
import { isActive, linkTo } from "../format.ts";
import { useAction, useAgents, useCaller, useHasModel, useOwns } from "../hooks.ts";
import { Problem } from "./basics.tsx";

export interface ActionForm {
  readonly verb: string;
  readonly help: string;
  /** Its route, under the run's. */
  readonly path: string[];
  readonly fields?: readonly { name: string; label: string; required?: boolean; initial?: string }[];
  /** Posts the action, and gives what to tell the user, unless it opens another page. */
  perform(path: string, body: Record<string, unknown>): Promise<string | undefined>;
}

/** Posts with a key, by which the server drops a repeat. */
async function postOnce(path: string, body: object): Promise<void> {
  const { id, release } = actionId([path, body]);
  await post(path, { ...body, key: id });
  release();
}

/** Opens the new run at once. Asking for the same again leads to that run for as long as it is going. */
export async function startCopy(path: string, body: Record<string, unknown>): Promise<undefined> {
  const action = [path, body.steer];
  const earlier = actionId(action);
  const seenKey = `troupe.opened ${earlier.id}`;
  if (sessionStorage.getItem(seenKey) && !isActive(await get<Run>(runPath(earlier.id)))) earlier.release();
  const { id } = await post<Run>(path, { ...body, id: actionId(action).id, wait: false });
  sessionStorage.setItem(`troupe.opened ${id}`, "yes");
  location.hash = linkTo(id);
}

function signalData(text: unknown): unknown {
  try {
    return text === undefined ? undefined : JSON.parse(String(text));
  } catch {
    throw new Error('The data must be valid JSON, such as 42, "text" or {"cents": 4200}.');
  }
}

function signalTo({ pending }: Run): ActionForm {
  return {
    verb: "Send signal",
    help: "It is kept until this run, or one of its children, receives that name.",
    path: ["signal"],
    fields: [
      { name: "name", label: "Name", required: true, initial: pending.find(({ kind }) => kind === "signal")?.tool },
      { name: "data", label: "Data, as JSON (optional)" },
    ],
    perform: (path, { name, data }) =>
      postOnce(path, { name, data: signalData(data) }).then(() => `The signal “${name}” is stored.`),
  };
}

const STEER: ActionForm = {
  verb: "Steer",
  help: "The model reads this after its current tool calls.",
  path: ["steer"],
  fields: [{ name: "text", label: "Message", required: true }],
  perform: (path, body) => postOnce(path, body).then(() => `Stored for the model to read next: “${body.text}”`),
};
const FORK: ActionForm = {
  verb: "Fork",
  help: "A new run keeps this one's work and goes on from there. Finished calls are not repeated.",
  path: ["fork"],
  fields: [{ name: "steer", label: "A message for the model (optional)" }],
  perform: startCopy,
};
const CANCEL: ActionForm = {
  verb: "Cancel run",
  help: "The run and its children stop for good. A write that is under way may still take effect.",
  path: ["cancel"],
  perform: (path) => post(path).then(() => undefined),
};

export function RunActions({ run, onChange }: { run: Run; onChange(): void }): JSX.Element {
  const { isOperator, signals } = useCaller();
  const isOwn = useOwns(run);
  const kind = useAgents().data?.agents.find(({ name }) => name === run.agent)?.kind;
  const hasModel = useHasModel(run);
  const mayControl = isActive(run) && isOwn && (isOperator || !run.parentId);
  const takesSignals = kind === "workflow" || run.pending.some((item) => item.kind === "signal");
  const mayFork = isOperator && kind !== undefined && run.status !== "REJECTED";
  const offers: [ActionForm, boolean][] = [
    [STEER, mayControl && hasModel],
    [signalTo(run), signals && isActive(run) && !run.parentId && takesSignals],
    [hasModel ? FORK : { ...FORK, fields: [] }, mayFork && (!isActive(run) || run.status === "PAUSED")],
    [CANCEL, mayControl],
  ];
  const [notice, setNotice] = useState<string>();
  const onDone = (text: string | undefined): void => {
    setNotice(text);
    onChange();
  };
  return (
    <div class="actions">
      <span class="muted" role="status">
        {notice}
      </span>
      {offers.map(([action, isOffered]) => (
        <ActionButton key={action.verb} run={run} action={action} isOffered={isOffered} onDone={onDone} />
      ))}
    </div>
  );
}

interface Props {
  readonly run: Run;
  readonly action: ActionForm;
  onDone?(notice: string | undefined): void;
}

/** Asks before it acts. An open dialog outlives the offer, so that what was typed in it is not lost. */
export function ActionButton({ isOffered, ...props }: Props & { isOffered: boolean }): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      {isOffered && (
        <button type="button" onClick={() => setOpen(true)}>
          {props.action.verb}
        </button>
      )}
      {isOpen && <Dialog {...props} onClose={() => setOpen(false)} />}
    </>
  );
}

function Dialog({ run, action, onDone, onClose }: Props & { onClose(): void }): JSX.Element {
  const { verb, help, path, fields = [], perform } = action;
  const { busy, error, act } = useAction();
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const [mayRepeat, setMayRepeat] = useState(false);
  if (error?.code === "FORK_REPEATS_EFFECTS" && !mayRepeat) setMayRepeat(true);

  async function submit(form: HTMLFormElement): Promise<void> {
    const data = new FormData(form);
    const body = Object.fromEntries(fields.map(({ name }) => [name, data.get(name) || undefined]));
    const notice = await perform(
      runPath(run.id, ...path),
      data.has("repeatEffects") ? { ...body, repeatEffects: true } : body,
    );
    onDone?.(notice);
    // Closing it in this way gives the focus back to its button.
    dialog.current?.close();
  }

  return (
    <dialog ref={dialog} onClose={onClose} aria-label={verb}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          const form = event.currentTarget;
          if (!busy) act(() => submit(form));
        }}
      >
        <h2>{verb}</h2>
        <p class="muted">{help}</p>
        {fields.map(({ name, label, required, initial }) => (
          <label key={name} class="field">
            <span>{label}</span>
            <input name={name} required={required} defaultValue={initial} autocomplete="off" />
          </label>
        ))}
        <Problem error={error} />
        {mayRepeat && (
          <label>
            <input type="checkbox" name="repeatEffects" required /> Go on, although a write may happen twice
          </label>
        )}
        <footer>
          <button type="button" onClick={() => dialog.current?.close()}>
            Back
          </button>
          <button type="submit" class="primary" aria-disabled={busy}>
            {verb}
          </button>
        </footer>
      </form>
    </dialog>
  );
}
