import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Run } from "../../actors/index.ts";
import { post, runPath } from "../api.ts";
import { isActive, linkTo } from "../format.ts";
import { useAction } from "../hooks.ts";
import { Problem } from "./basics.tsx";

export interface Action {
  readonly verb: string;
  readonly help: string;
  /** Its route, under the run's. */
  readonly path: string[];
  readonly field?: { name: string; label: string; required?: boolean };
}

const STEER: Action = {
  verb: "Steer",
  help: "The model reads this after its current tool calls.",
  path: ["steer"],
  field: { name: "text", label: "Message", required: true },
};
const FORK: Action = {
  verb: "Fork",
  help: "A new run keeps this one's work and goes on from there. Finished calls are not repeated.",
  path: ["fork"],
  field: { name: "steer", label: "A message for the model (optional)" },
};
const CANCEL: Action = {
  verb: "Cancel run",
  help: "The run and its children stop for good. A write that is under way may still take effect.",
  path: ["cancel"],
};

export function RunActions({ run, onChange }: { run: Run; onChange(): void }): JSX.Element {
  const offered = run.status === "PAUSED" ? [STEER, FORK, CANCEL] : isActive(run) ? [STEER, CANCEL] : [FORK];
  return (
    <div class="actions">
      {offered.map((action) => (
        <ActionButton key={action.verb} run={run} action={action} onChange={onChange} />
      ))}
    </div>
  );
}

interface Props {
  readonly run: Run;
  readonly action: Action;
  onChange?(): void;
}

/** Asks before it acts, and then opens the run that the server answers with. */
export function ActionButton(props: Props): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <button type="button" onClick={() => setOpen(true)}>
        {props.action.verb}
      </button>
      {isOpen && <Dialog {...props} onClose={() => setOpen(false)} />}
    </>
  );
}

function Dialog({ run, action, onChange, onClose }: Props & { onClose(): void }): JSX.Element {
  const { verb, help, path, field } = action;
  const { busy, error, act } = useAction();

  async function submit(data: FormData): Promise<void> {
    const body = {
      ...(field && data.get(field.name) ? { [field.name]: data.get(field.name) } : {}),
      ...(data.has("repeatEffects") && { repeatEffects: true }),
    };
    const { id } = await post<Run>(runPath(run.id, ...path), body);
    onClose();
    location.hash = linkTo(id);
    onChange?.();
  }

  return (
    <dialog ref={(dialog) => void (dialog && !dialog.open && dialog.showModal())} onClose={onClose} aria-label={verb}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          const data = new FormData(event.currentTarget);
          act(() => submit(data));
        }}
      >
        <h2>{verb}</h2>
        <p class="muted">{help}</p>
        {field && (
          <label class="field">
            <span>{field.label}</span>
            <input name={field.name} required={field.required} autocomplete="off" />
          </label>
        )}
        <Problem error={error} />
        {error?.code === "FORK_REPEATS_EFFECTS" && (
          <label>
            <input type="checkbox" name="repeatEffects" required /> Go on, although a write may happen twice
          </label>
        )}
        <footer>
          <button type="button" onClick={onClose}>
            Back
          </button>
          <button type="submit" class="primary" disabled={busy}>
            {verb}
          </button>
        </footer>
      </form>
    </dialog>
  );
}
