import { constants } from "node:os";
import type { Run } from "../../../../actors/index.ts";

/** Scripts depend on these. docs/reference/cli.md lists the same. */
export const EXIT = { succeeded: 0, failed: 1, usage: 2, paused: 3 } as const;

const CALLERS_MISTAKE = /^(INVALID_|UNKNOWN_|MISSING_API_KEY|ID_CONFLICT|ALREADY_ANSWERED|RUN_ENDED|RUN_PRUNED)/;

export function exitCodeOfRun({ status }: Run): number {
  if (status === "SUCCEEDED") return EXIT.succeeded;
  return status === "PAUSED" ? EXIT.paused : EXIT.failed;
}

export function exitCodeOfError(code: string): number {
  return CALLERS_MISTAKE.test(code) ? EXIT.usage : EXIT.failed;
}

/** The code that a shell gives a process ended by this signal. */
export function exitCodeOfSignal(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}
