import type { Fact } from "../journal/journal.ts";
import type { Log } from "../journal/log.ts";
import type { Presenter } from "../journal/presenter.ts";
import { isRedacted } from "../journal/run.ts";
import type { RunState } from "../journal/run-state.ts";
import { eventsOf, levelOf } from "./events.ts";

/** A run's whole chain is logged from its facts. What users, models and tools wrote appears only at debug. */
export function logFact(log: Log, fact: Fact, state: RunState, presenter: Presenter): void {
  const { agent, source, tenantId, userId } = state.created;
  const run = { runId: state.id, agent };
  for (const event of eventsOf(fact, state, presenter)) {
    const { type, runId, path, id, ...details } = event;
    if (event.type === "run.status") {
      log.info(
        {
          ...run,
          source,
          tenantId,
          userId,
          status: event.status,
          code: fact.after.final ? state.error?.code : undefined,
        },
        type,
      );
    } else if (
      event.type === "run.recovered" ||
      event.type === "run.retried" ||
      event.type === "model.finished" ||
      levelOf(type, presenter) === "info"
    ) {
      log.info({ ...run, ...details }, type);
    } else if (event.type === "tool.finished" && !log.isLevelEnabled("debug")) {
      log.info({ ...run, ...details, result: undefined }, type);
    } else if (event.type === "tool.waiting" && isRedacted(state, presenter.redaction)) {
      // Whoever answers must see the real values. A log must not.
      log.debug({ ...run, ...details, pending: { id: event.pending.id, kind: event.pending.kind } }, type);
    } else if (event.type !== "run.settled") {
      log.debug({ ...run, ...details }, type);
    }
  }
}
