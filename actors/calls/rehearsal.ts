import { Deadlines } from "../dispatch/deadlines.ts";
import type { Codec } from "../journal/entries.ts";
import type { RunState } from "../journal/run-state.ts";
import { RunContext } from "../steps/run-context.ts";

/** The context of a dry walk. It reads a stored run, and has no store, worker or actor through which to do more. */
export class Rehearsal extends RunContext {
  /** The names of the approvals that were asked with other args than the code now gives. */
  readonly changed: string[] = [];

  constructor(run: RunState, codec: Codec) {
    super(
      { state: run } as never,
      { codec, deadlines: new Deadlines() } as never,
      undefined as never,
      { send() {} } as never,
    );
  }

  override add(): void {}

  override checkAgent(): void {}

  override settleWaits(): boolean {
    return false;
  }
}
