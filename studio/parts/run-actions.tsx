import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Run } from "../../actors/run.ts";
import { post, runPath } from "../api.ts";
import { isActive, linkTo } from "../format.ts";
import { useAction } from "../hooks.ts";
import { Problem } from "./basics.tsx";

const DIALOGS = {
  steer: { verb: "Steer", help: "The model reads this after its current tool calls.", field: "Message" },
  fork: {
    verb: "Fork",
    help: "A new run keeps this one's work and goes on from there. Finished calls are not repeated.",
    field: "A message for the model (optional)",
  },
  cancel: {
    verb: "Cancel run",
    help: "The run and its children stop for good. A write that is under way may still take effect.",
    field: undefined,
  },
};

export function RunActions({ run, onChange }: { run: Run; onChange(): void }): JSX.Element {
  const [open, setOpen] = useState<keyof typeof DIALOGS>();
  const { busy, error, act } = useAction();

  async function submit(action: keyof typeof DIALOGS, text: string): Promise<void> {
    const body = action === "steer" ? { text } : action === "fork" && text ? { steer: text } : {};
    const { id } = await post<Run>(runPath(run.id, action), body);
    setOpen(undefined);
    location.hash = linkTo(id);
    onChange();
  }

  const offered = isActive(run)
    ? (["steer", ...(run.status === "PAUSED" ? ["fork" as const] : []), "cancel"] as const)
    : (["fork"] as const);
  return (
    <div class="actions">
      {offered.map((action) => (
        <button key={action} type="button" onClick={() => setOpen(action)}>
          {DIALOGS[action].verb}
        </button>
      ))}
      {open && (
        <dialog
          ref={(dialog) => void (dialog && !dialog.open && dialog.showModal())}
          onClose={() => setOpen(undefined)}
          aria-label={DIALOGS[open].verb}
        >
          <form
            onSubmit={(event) => {
              event.preventDefault();
              const text = String(new FormData(event.currentTarget).get("text") ?? "");
              act(() => submit(open, text));
            }}
          >
            <h2>{DIALOGS[open].verb}</h2>
            <p class="muted">{DIALOGS[open].help}</p>
            {DIALOGS[open].field && (
              <label class="field">
                <span>{DIALOGS[open].field}</span>
                <input name="text" required={open === "steer"} autocomplete="off" />
              </label>
            )}
            <Problem error={error} />
            <footer>
              <button type="button" onClick={() => setOpen(undefined)}>
                Back
              </button>
              <button type="submit" class="primary" disabled={busy}>
                {DIALOGS[open].verb}
              </button>
            </footer>
          </form>
        </dialog>
      )}
    </div>
  );
}
