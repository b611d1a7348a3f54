export {
  type Budget,
  type Limit,
  type Notice,
  type Pending,
  type Receipt,
  type RetryOptions,
  type Run,
  type RunEvent,
  type SessionKey,
  type Store,
  type StoreConnection,
  type TaskView,
  type UnknownEffect,
  type Usage,
  WAITING,
} from "../actors/index.ts";
export type { Effect } from "../machines/call.ts";
export { type ErrorCode, type ErrorInfo, TroupeError } from "../machines/error.ts";
export type { RunStatus } from "../machines/run.ts";
export { type Agent, type AgentOptions, agent } from "./agents/agent.ts";
export { type Graph, type GraphOptions, graph } from "./agents/graphs/graph.ts";
export type { TaskReport, TaskSlot } from "./agents/graphs/slot.ts";
export type { Task } from "./agents/graphs/task.ts";
export { type RemoteAgentOptions, remoteAgent } from "./agents/remote-agent.ts";
export {
  type Workflow,
  type WorkflowContext,
  type WorkflowOptions,
  type WorkflowStepOptions,
  workflow,
} from "./agents/workflows/workflow.ts";
export type { Runnable } from "./base/runnable.ts";
export type { Settings } from "./base/settings.ts";
export type { ReasonOptions, ReflectOptions, VerifyOptions } from "./features/answers/options.ts";
export type { Finding, Reasoning, Reflection, Scores, Verification } from "./features/answers/report.ts";
export type { CacheOptions } from "./features/cache/options.ts";
export type { DocumentReport, Progress as IngestProgress } from "./features/knowledge/ingest.ts";
export type { KnowledgeBase } from "./features/knowledge/knowledge-base.ts";
export type { BaseOptions as KnowledgeBaseOptions, KnowledgeOption, Retriever } from "./features/knowledge/options.ts";
export type { MemoryApi, MemoryOwner, NewMemory } from "./features/memory/api.ts";
export type { Memory, MemoryKind } from "./features/memory/memory.ts";
export type { MemoryOptions } from "./features/memory/options.ts";
export type { Intent, SubTask } from "./features/planning/intent.ts";
export type { PlanOptions } from "./features/planning/options.ts";
export { type Policy, type PolicyLists, type PolicyOptions, policy } from "./features/safety/policy.ts";
export type { JudgeOptions } from "./features/safety/rules/judge.ts";
export type { ModerationOptions } from "./features/safety/rules/moderation.ts";
export type { PhoneOptions } from "./features/safety/rules/phone.ts";
export { rules } from "./features/safety/rules/rules.ts";
export type { WordsOptions } from "./features/safety/rules/words.ts";
export type { HistoryOptions, HistoryPage, Session, SessionTurn } from "./features/sessions/reader.ts";
export type { Attachment } from "./models/attachment.ts";
export type {
  CitedSource,
  ContentPart,
  Message,
  Model,
  ModelContext,
  ModelReply,
  ModelRequest,
  ToolCall,
  ToolSpec,
} from "./models/model.ts";
export { contextWindowOf } from "./models/prices.ts";
export { type AiSdkOptions, aiSdkModel } from "./models/providers/ai-sdk/ai-sdk.ts";
export { openai } from "./models/providers/openai/openai.ts";
export type { OpenAIOptions } from "./models/providers/openai/options.ts";
export { addProvider, type Provider } from "./models/providers/openai/providers.ts";
export type { Fallback } from "./models/providers/resolve.ts";
export { providerModel } from "./models/providers/resolve.ts";
export type { SourcedPassage } from "./models/sources.ts";
export type { CustomStep, StepContext, StepEdit, StepState as PipelineState } from "./pipeline/custom.ts";
export type { Hooks, RunInfo } from "./pipeline/state.ts";
export type { Transport } from "./runtime/executor/executor.ts";
export type { LimitedRun } from "./runtime/executor/limits.ts";
export type {
  ForkOptions,
  OnPending,
  RunOptions,
  SteerOptions,
  WaitOptions,
} from "./runtime/executor/run-options.ts";
export type {
  ForgetOptions,
  ForgetSessionOptions,
  ForgetUserOptions,
  PruneOptions,
} from "./runtime/forgetting/forget.ts";
export type { Forgotten } from "./runtime/forgetting/purge.ts";
export type { ListOptions, SessionListOptions, UsageOptions } from "./runtime/queries/options.ts";
export type { RunPage } from "./runtime/queries/runs.ts";
export type { SessionInfo, SessionPage } from "./runtime/queries/sessions.ts";
export type { UsageRow } from "./runtime/queries/usage.ts";
export { createRuntime, type RunHandle, type Runtime, type RuntimeOptions } from "./runtime/runtime.ts";
export type { ScheduleInfo, ScheduleOptions } from "./runtime/schedules/schedule.ts";
export type { Embedder } from "./search/embedder.ts";
export { type OpenAIEmbedderOptions, openaiEmbedder } from "./search/openai-embedder.ts";
export { type MemoryStoreOptions, memoryStore } from "./stores/memory.ts";
export { sqliteStore } from "./stores/sqlite/store.ts";
export type { AiSdkTools } from "./tools/ai-sdk.ts";
export type { Answer, Answers, Approval } from "./tools/answers.ts";
export type { ToolHealth } from "./tools/health.ts";
export { type OnceKey, type Reconciled, type Tool, type ToolContext, type ToolOptions, tool } from "./tools/tool.ts";
export type { ToolSource } from "./tools/toolbox.ts";
