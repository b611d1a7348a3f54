import type { JSX } from "preact";
import type { Receipt } from "../../actors/index.ts";
import { duration } from "../format.ts";

/** Steps run one after another, so each bar begins where the last ended. */
export function Steps({ steps }: { steps: readonly Receipt[] }): JSX.Element {
  const total = steps.reduce((sum, { durationMs }) => sum + durationMs, 0) || 1;
  const skipped = steps.filter(({ status }) => status === "SKIPPED").map(({ name }) => name);
  let start = 0;
  return (
    <>
      <ol class="steps">
        {steps.map(({ name, status, durationMs, note }) => {
          const bar = { marginLeft: `${(start / total) * 97}%`, width: `${(durationMs / total) * 97}%` };
          start += durationMs;
          return (
            status !== "SKIPPED" && (
              <li key={name} class={status.toLowerCase()}>
                <code>{name}</code>
                <span class="track">
                  <span style={bar} />
                </span>
                <span class="muted">{status === "SUCCEEDED" ? duration(durationMs) : status.toLowerCase()}</span>
                {note && <small class="muted">{note}</small>}
              </li>
            )
          );
        })}
      </ol>
      {skipped.length > 0 && (
        <details class="muted">
          <summary>{skipped.length} skipped</summary>
          {skipped.join(", ")}
        </details>
      )}
    </>
  );
}
