// The one way into actors/. Nothing outside it imports any other of its files.

export { type Action, type CallOutcome, type RetryOptions, type Ruling, toAttempt } from "./calls/action.ts";
export { type Attempt, attempt, LazySignal, type Subject, type TimeLimit, Trial } from "./calls/attempt.ts";
export { isDone } from "./calls/claim.ts";
export { Coroutine } from "./calls/coroutine.ts";
export { tellsOfLoss } from "./calls/failure.ts";
export { type NestedRequest, runNested, spawnNested } from "./calls/nested.ts";
export { handOut, perform, settleHandedOut } from "./calls/perform.ts";
export { together } from "./calls/together.ts";
export type { WaitRequest } from "./calls/waiter.ts";
export { WorkflowWalk } from "./calls/workflow.ts";
export { awaitFollowed, childRunId, readChild, relayText, runChild, startFollowUp } from "./children/children.ts";
export { Backlog } from "./dispatch/backlog.ts";
export type { Inspect } from "./dispatch/inspector.ts";
export { MAX_TIMER_MS, paced, yieldIfOverdue } from "./dispatch/pace.ts";
export { Poller } from "./dispatch/poller.ts";
export { Seat } from "./dispatch/seat.ts";
export { shield } from "./dispatch/shield.ts";
export { Turns } from "./dispatch/turns.ts";
export { fingerprintOf } from "./effects/fingerprint.ts";
export { idempotencyKeyOf } from "./effects/unknown.ts";
export { EventBus, type Listener, type Observer, type Traceable } from "./events/bus.ts";
export { type Branch, EventQueue, type EventSink } from "./events/event-queue.ts";
export {
  eventsOf,
  type LiveEvent,
  positionOf,
  type RunEvent,
  type StoredEvent,
  type ToolProgress,
} from "./events/events.ts";
export { type GraphPlan, runGraph } from "./graphs/graph-actor.ts";
export type { TaskInputs, TaskPlan } from "./graphs/graph-task.ts";
export {
  type CallResult,
  type Changes,
  type ChildEntry,
  type Codec,
  type Created,
  type EffectEntry,
  type Encoded,
  type Entry,
  type FeatureEntries,
  FORMAT_VERSION,
  isSettledByRuntime,
  type Limit,
  type Lineage,
  type ModelCall,
  type ModelFailure,
  type OutsideEntry,
  type OwnerEntry,
  type PendingKind,
  type Question,
  type RecordKey,
  recorded,
  resultOf,
  type SignalEntry,
  type Source,
  type StepEntry,
  type StepStatus,
  stamp,
  type TaskEntry,
  type TransitionEntry,
  takesTurns,
  type WaitEntry,
  type WorkEntry,
} from "./journal/entries.ts";
export { type Asked, childsId } from "./journal/family.ts";
export { createdOf, type Fact, Journal, PRUNED, Superseded, unknownRun } from "./journal/journal.ts";
export {
  firstRootOf,
  Ledgers,
  onceAddress,
  sessionLedgerAddress,
  sharedLedgerAddress,
  withoutDetails,
} from "./journal/ledger.ts";
export type { Log, LogLevel } from "./journal/log.ts";
export {
  type FeatureEvents,
  type Presenter,
  type Redaction,
  type RunParts,
  type RunView,
  WITHHELD,
} from "./journal/presenter.ts";
export { hasJournal, MAX_READ_BYTES, MAX_STORED_BYTES, readJournal, readRun } from "./journal/read-run.ts";
export { isUnfinished, marksOf, type Receipt } from "./journal/receipts.ts";
export {
  isForParentOnly,
  isRedacted,
  type Pending,
  type Run,
  type RunFacts,
  rejectedRun,
  shownInput,
  toRun,
  type UnknownEffect,
  unknownEffectsOf,
} from "./journal/run.ts";
export { type OpenModelCall, RunState } from "./journal/run-state.ts";
export { Serial } from "./journal/serial.ts";
export {
  addressOf,
  type LogAddress,
  logIdOf,
  logSummaryOf,
  RESERVED_PREFIX,
  SharedLog,
  type Whose,
} from "./journal/shared-log.ts";
export { digestOfName, laneFor, priorityOf, versionedName } from "./journal/standing.ts";
export {
  type Appended,
  type DueQuery,
  type DueRun,
  type Head,
  type IdPage,
  type JournalKind,
  type Messenger,
  type ModelUse,
  type Page,
  type Presence,
  type QueuedRuns,
  type RunQuery,
  type SharedQueue,
  type Spent,
  type Store,
  type StoreConnection,
  type StoreOptions,
  type Summary,
  USAGE_FIELDS,
  type UsageField,
  type UsageQuery,
  type UsageSum,
  type Written,
} from "./journal/store.ts";
export { itemId, itemsKey } from "./journal/task-results.ts";
export {
  type OnlyTask,
  shapeOf,
  stepView,
  type TaskView,
  taskNameOf,
  taskViews,
  WORKFLOW_CALL,
} from "./journal/task-view.ts";
export {
  addUsage,
  BUDGET_MEASURES,
  type Budget,
  NO_USAGE,
  overrideBudget,
  tighterBudget,
  type Usage,
} from "./journal/usage.ts";
export { waitNameOf } from "./journal/waits.ts";
export type { Notice, Notify } from "./notices/notice.ts";
export { Outbox } from "./notices/outbox.ts";
export { answer } from "./run/answers.ts";
export { cancel, wakeParent } from "./run/cancel.ts";
export { inheritedEntries } from "./run/fork.ts";
export { Readers } from "./run/readers.ts";
export { signal } from "./run/signal.ts";
export { type Steering, steer } from "./run/steer.ts";
export { Supervisor } from "./run/supervisor.ts";
export {
  applyChanges,
  type Contribution,
  type SessionEntry,
  type SessionLog,
  SessionState,
  type Turn,
  type VaultEntry,
} from "./sessions/session-state.ts";
export { type SessionKey, Sessions, sessionAddress } from "./sessions/sessions.ts";
export type {
  ChildRef,
  ChildRequest,
  Executor,
  ForkStart,
  RoutingExecutor,
  RunRef,
  Started,
  StartRequest,
} from "./steps/executor.ts";
export type { EffectAttempt, EffectProbe } from "./steps/host.ts";
export { elapsedMs, RunContext, WAITING, type Waiting, WorkClock } from "./steps/run-context.ts";
export type { Past, Sandbox, SandboxCall, SandboxedRun, SandboxOutcome } from "./steps/sandbox.ts";
export type { Account } from "./steps/spending.ts";
export type { Additions, BaseState, Program, Step, StepDefinition, StepResult } from "./steps/step.ts";
