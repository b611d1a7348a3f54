export type { RunEvent } from "../actors/events/events.ts";
export type { TaskView } from "../actors/graphs/task-view.ts";
export type { Store, StoreConnection } from "../actors/journal/store.ts";
export { WAITING } from "../actors/run/waiting.ts";
export type { SessionKey } from "../actors/sessions/sessions.ts";
export type { Intent, SubTask } from "../actors/state/intent.ts";
export type { Receipt } from "../actors/state/receipts.ts";
export type { Finding, Reasoning, Reflection, Scores, Verification } from "../actors/state/reports.ts";
export type { Pending, Run, UnknownEffect } from "../actors/state/run.ts";
export type { SourcedPassage } from "../actors/state/sources.ts";
export type { Budget, Usage } from "../actors/state/usage.ts";
export type { Effect } from "../machines/call.ts";
export { type ErrorCode, type ErrorInfo, TroupeError } from "../machines/error.ts";
export type { RunStatus } from "../machines/run.ts";
export { type Agent, type AgentOptions, agent } from "./agent.ts";
export type { ReasonOptions, ReflectOptions, VerifyOptions } from "./answers/options.ts";
export type { CacheOptions } from "./cache/options.ts";
export type { Transport } from "./executor/transport.ts";
export type { ForgetOptions, PruneOptions } from "./forgetting/forget.ts";
export type { Forgotten } from "./forgetting/purge.ts";
export { type Graph, type GraphOptions, graph } from "./graphs/graph.ts";
export type { TaskReport, TaskSlot } from "./graphs/slot.ts";
export type { Task } from "./graphs/task.ts";
export type { DocumentReport } from "./knowledge/documents.ts";
export type { Progress as IngestProgress } from "./knowledge/ingest.ts";
export type { KnowledgeBase } from "./knowledge/knowledge-base.ts";
export type { BaseOptions as KnowledgeBaseOptions, KnowledgeOption, Retriever } from "./knowledge/options.ts";
export type { MemoryApi, MemoryOwner, NewMemory } from "./memory/long-term/api.ts";
export type { Memory, MemoryKind } from "./memory/long-term/memory.ts";
export type { MemoryOptions } from "./memory/long-term/options.ts";
export { type AiSdkOptions, aiSdkModel } from "./models/ai-sdk/ai-sdk.ts";
export type { Attachment } from "./models/attachment.ts";
export type { Fallback } from "./models/fallback.ts";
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
export { openai } from "./models/openai/openai.ts";
export type { OpenAIOptions } from "./models/openai/options.ts";
export { contextWindowOf } from "./models/prices.ts";
export { addProvider, type Provider } from "./models/providers.ts";
export { providerModel } from "./models/resolve.ts";
export type { OnPending } from "./on-pending.ts";
export type { CustomStep, StepContext, StepEdit } from "./pipeline/custom.ts";
export type { Hooks, PipelineState, RunInfo } from "./pipeline/state.ts";
export type { PlanOptions } from "./planning/options.ts";
export { type RemoteAgentOptions, remoteAgent } from "./remote-agent.ts";
export type { ForkOptions, ListOptions, RunOptions, SteerOptions } from "./run-options.ts";
export type { Runnable } from "./runnable.ts";
export { createRuntime, type RunHandle, type Runtime, type RuntimeOptions } from "./runtime.ts";
export { type Policy, type PolicyLists, type PolicyOptions, policy } from "./safety/policy.ts";
export type { JudgeOptions } from "./safety/rules/judge.ts";
export type { ModerationOptions } from "./safety/rules/moderation.ts";
export type { PhoneOptions } from "./safety/rules/phone.ts";
export { rules } from "./safety/rules/rules.ts";
export type { WordsOptions } from "./safety/rules/words.ts";
export type { Embedder } from "./search/embedder.ts";
export { type OpenAIEmbedderOptions, openaiEmbedder } from "./search/openai-embedder.ts";
export type { HistoryOptions, HistoryPage, Session, SessionTurn } from "./sessions/reader.ts";
export type { Settings } from "./settings.ts";
export { type MemoryStoreOptions, memoryStore } from "./stores/memory.ts";
export { sqliteStore } from "./stores/sqlite/store.ts";
export type { AiSdkTools } from "./tools/ai-sdk.ts";
export type { Answer, Answers } from "./tools/answers.ts";
export type { ToolHealth } from "./tools/health.ts";
export { type Tool, type ToolContext, type ToolOptions, tool } from "./tools/tool.ts";
export type { ToolSource } from "./tools/toolbox.ts";
