export {
  type Additions,
  type Appended,
  type Budget,
  type CallResult,
  type Changes,
  type ChildEntry,
  type Created,
  type DueQuery,
  type DueRun,
  type EffectEntry,
  type Encoded,
  type Entry,
  type FeatureEntries,
  type FeatureEvents,
  type Head,
  type IdPage,
  type Inspect,
  type JournalKind,
  type Limit,
  type Lineage,
  type Listener,
  type LiveEvent,
  type Log,
  type LogLevel,
  type Messenger,
  type ModelCall,
  type ModelFailure,
  type Notice,
  type Notify,
  type OutsideEntry,
  type OwnerEntry,
  type Page,
  type Pending,
  type PendingKind,
  type Presence,
  type Question,
  type QueuedRuns,
  type Receipt,
  type RetryOptions,
  type Run,
  type RunEvent,
  type RunFacts,
  type RunParts,
  type RunQuery,
  type SessionKey,
  type SharedQueue,
  type SignalEntry,
  type Source,
  type Spent,
  type StepDefinition,
  type StepEntry,
  type StepResult,
  type StepStatus,
  type Store,
  type StoreConnection,
  type StoredEvent,
  type StoreOptions,
  type Summary,
  type TaskEntry,
  type TaskView,
  type ToolProgress,
  type TransitionEntry,
  type UnknownEffect,
  type Usage,
  type UsageField,
  type UsageQuery,
  type UsageSum,
  WAITING,
  type WaitEntry,
  type Waiting,
  type Whose,
  type WorkEntry,
  type Written,
} from "../actors/index.ts";
export type { Effect } from "../machines/call.ts";
export { type ErrorCode, type ErrorInfo, TroupeError } from "../machines/error.ts";
export type { RunStatus } from "../machines/run.ts";
export { type Agent, type AgentOptions, agent, type ToolList } from "./agents/agent.ts";
export type { ApprovalRule } from "./agents/graphs/approval.ts";
export {
  type EarlyResults,
  type Gives,
  type Graph,
  type GraphOptions,
  graph,
  type Outlines,
  type ResultOf,
  type ResultsOf,
  type Rivals,
} from "./agents/graphs/graph.ts";
export type { TaskReport, TaskSlot, Untyped } from "./agents/graphs/slot.ts";
export type { AnyTask, ChildTask, FunctionTask, Task, TaskFunctions } from "./agents/graphs/task.ts";
export { type RemoteAgentOptions, remoteAgent } from "./agents/remote-agent.ts";
export {
  type Workflow,
  type WorkflowContext,
  type WorkflowOptions,
  type WorkflowStepOptions,
  workflow,
} from "./agents/workflows/workflow.ts";
export type { Callees, Runnable } from "./base/runnable.ts";
export type { Settings } from "./base/settings.ts";
export type {
  AnswerOptions,
  CheckName,
  ReasonOptions,
  ReflectOptions,
  VerifyOptions,
} from "./features/answers/options.ts";
export type { Finding, Reasoning, Reflection, Scores, Verification } from "./features/answers/report.ts";
export type { CacheOptions } from "./features/cache/options.ts";
export type { DocumentReport, Progress as IngestProgress } from "./features/knowledge/ingest.ts";
export type { KnowledgeBase, SignalOption } from "./features/knowledge/knowledge-base.ts";
export type {
  BaseOptions as KnowledgeBaseOptions,
  KnowledgeOption,
  RetrievalContext,
  Retriever,
} from "./features/knowledge/options.ts";
export type { MemoryApi, MemoryOwner, NewMemory } from "./features/memory/api.ts";
export type { Candidate, Memory, MemoryKind, Provenance } from "./features/memory/memory.ts";
export type { MemoryOptions } from "./features/memory/options.ts";
export type { Intent, SubTask } from "./features/planning/intent.ts";
export type { PlanOptions } from "./features/planning/options.ts";
export {
  type Policy,
  type PolicyAction,
  type PolicyLists,
  type PolicyOptions,
  policy,
  type ToolPart,
} from "./features/safety/policy.ts";
export type { Rule, RuleChoice, RuleContext, RuleFunction, RuleMatches, RuleQuestion } from "./features/safety/rule.ts";
export type { JudgeOptions } from "./features/safety/rules/judge.ts";
export type { ModerationOptions } from "./features/safety/rules/moderation.ts";
export type { PhoneOptions } from "./features/safety/rules/phone.ts";
export { rules } from "./features/safety/rules/rules.ts";
export type { WordsOptions } from "./features/safety/rules/words.ts";
export type { Scanned, Scanner, Span } from "./features/safety/span.ts";
export type { HistoryOptions, HistoryPage, Session, SessionReader, SessionTurn } from "./features/sessions/reader.ts";
export type { Attachment } from "./models/attachment.ts";
export type {
  AssistantMessage,
  Billing,
  CitedSource,
  ContentPart,
  FallbackChains,
  Message,
  Model,
  ModelContext,
  ModelReply,
  ModelRequest,
  Opaque,
  TokenUsage,
  ToolCall,
  ToolMessage,
  ToolSpec,
} from "./models/model.ts";
export { contextWindowOf } from "./models/prices.ts";
export { type AiSdkOptions, aiSdkModel } from "./models/providers/ai-sdk/ai-sdk.ts";
export type { AiSdkLanguageModel } from "./models/providers/ai-sdk/protocol.ts";
export { openai } from "./models/providers/openai/openai.ts";
export type { OpenAIClient, OpenAIOptions } from "./models/providers/openai/options.ts";
export { addProvider, type Provider } from "./models/providers/openai/providers.ts";
export type { ServiceOptions } from "./models/providers/openai/service.ts";
export type { Fallback, ModelChoice } from "./models/providers/resolve.ts";
export { providerModel } from "./models/providers/resolve.ts";
export type { SourcedPassage } from "./models/sources.ts";
export type { CustomStep, StepContext, StepEdit, StepState as PipelineState } from "./pipeline/custom.ts";
export type { Checked, Masking, OutputFormat } from "./pipeline/output-format.ts";
export type {
  Dependencies,
  GivenDependency,
  Hook,
  Hooks,
  Instructions,
  ModelChooser,
  Resolved,
  RunInfo,
  ToolHook,
  TypedToolHooks,
} from "./pipeline/state.ts";
export type { Transport } from "./runtime/executor/executor.ts";
export type { LimitedRun, LimitsOf } from "./runtime/executor/limits.ts";
export type {
  EarlierMessage,
  ForkOptions,
  OnPending,
  RerunOptions,
  ResumeOptions,
  RunOptions,
  SteerOptions,
  WaitOptions,
} from "./runtime/executor/run-options.ts";
export type {
  Forget,
  ForgetOptions,
  ForgetSessionOptions,
  ForgetUserOptions,
  PruneOptions,
} from "./runtime/forgetting/forget.ts";
export type { Forgotten } from "./runtime/forgetting/purge.ts";
export type { ListOptions, PageOptions, Period, SessionListOptions, UsageOptions } from "./runtime/queries/options.ts";
export type { RunPage } from "./runtime/queries/runs.ts";
export type { SessionInfo, SessionPage } from "./runtime/queries/sessions.ts";
export type { UsageRow } from "./runtime/queries/usage.ts";
export type { AgentInfo } from "./runtime/registry.ts";
export { createRuntime, type RunHandle, type Runtime, type RuntimeOptions } from "./runtime/runtime.ts";
export type { ScheduleInfo, ScheduleOptions } from "./runtime/schedules/schedule.ts";
export type { Embedder } from "./search/embedder.ts";
export { type OpenAIEmbedderOptions, openaiEmbedder } from "./search/openai-embedder.ts";
export { type MemoryStoreOptions, memoryStore } from "./stores/memory.ts";
export { sqliteStore } from "./stores/sqlite/store.ts";
export type { AiSdkTools, OwnOptions } from "./tools/ai-sdk.ts";
export type { Answer, Answers, Approval } from "./tools/answers.ts";
export type { ToolHealth } from "./tools/health.ts";
export type { JsonSchema } from "./tools/schema.ts";
export {
  type HealthCheck,
  type MaybePromise,
  type OnceKey,
  type Reconciled,
  type Tool,
  type ToolContext,
  type ToolHooks,
  type ToolOptions,
  tool,
} from "./tools/tool.ts";
export type { ToolSource } from "./tools/toolbox.ts";
