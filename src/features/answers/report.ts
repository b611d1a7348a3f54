import { REPORTS_RECORD, type Reports, type RunContext, reportsOf } from "../../../actors/index.ts";
import type { AnswerState } from "./options.ts";

/** The fields of a report that may quote a draft. */
const QUOTING = new Set(["feedback", "text", "reason"]);
const WITHHELD = "The message is withheld, because the agent's answers are guarded.";

/** Puts a report on the run. Callers read it, so it must not hand them words that a guard would have kept back. */
export function report(reports: Reports, state: AnswerState, context: RunContext): void {
  const json = JSON.stringify(reports, (name, value) => {
    if (!state.withholdsText) return value;
    if (name === "steps") return [];
    if (name === "message") return WITHHELD;
    return QUOTING.has(name) ? undefined : value;
  });
  context.add({ type: "recorded", key: REPORTS_RECORD, value: { ...reportsOf(context.run), ...JSON.parse(json) } });
}
