import { Deadlines } from "../dispatch/deadlines.ts";
import type { Codec } from "../journal/entries.ts";
import type { RunState } from "../journal/run-state.ts";
import { WORKFLOW_CALL } from "../journal/task-view.ts";
import type { Wait } from "../journal/waits.ts";
import { RunContext } from "../steps/run-context.ts";
import type { Waiter } from "./waiter.ts";

/** The context of a dry walk. It reads a stored run, and has no store, worker or actor through which to do more. */
export class Rehearsal extends RunContext {
  /** The names of the approvals that were asked with other args than the code now gives. */
  readonly changed: string[] = [];
  /** It has failed, or come to a step, sleep or approval that is not stored, and cannot tell what follows. */
  isCutShort = false;
  readonly #reached = new Set<Wait>();

  constructor(run: RunState, codec: Codec) {
    super(
      { state: run } as never,
      { codec, deadlines: new Deadlines() } as never,
      undefined as never,
      { send() {} } as never,
    );
  }

  noteWait({ request, stored, hasOtherArgs }: Waiter): void {
    if (hasOtherArgs) this.changed.push(request.tool);
    if (stored) this.#reached.add(stored);
    else if (request.kind !== "signal") this.isCutShort = true;
  }

  /** The signals that the run waits for and that this code would not receive. A signal of another name does not wake it. */
  get lostSignals(): string[] {
    const waits = this.isCutShort ? [] : [...(this.run.waits.of(WORKFLOW_CALL) ?? [])];
    return waits
      .filter(
        (wait) => wait.asked?.question.kind === "signal" && wait.asked.answer === undefined && !this.#reached.has(wait),
      )
      .map(({ question }) => question.tool);
  }

  override add(): void {}

  override checkAgent(): void {}

  override settleWaits(): boolean {
    return false;
  }
}
