// Troupe's facts under the names of the GenAI semantic conventions.

import type { Attributes } from "@opentelemetry/api";
import { type Entry, eventsOf, type RunState, toRun, type Usage } from "../../../actors/index.ts";
import { presenter } from "../../agents/presenter.ts";
import { toJson } from "../../base/json.ts";
import { stepOptionsOf } from "../../pipeline/state.ts";

/** On each of a run's spans. Some exporters drop any that has no `gen_ai.*` attribute, which would orphan its children. */
export function ofOwner({ created }: RunState): Attributes {
  return { "gen_ai.agent.name": created.agent, "gen_ai.conversation.id": created.sessionId };
}

export function ofRun(state: RunState): Attributes {
  return {
    ...ofOwner(state),
    "gen_ai.operation.name": "invoke_agent",
    "troupe.run.id": state.id,
    "troupe.run.source": state.created.source,
    "troupe.tenant.id": state.created.tenantId,
  };
}

/** The providers that the conventions know by another name. */
const PROVIDERS = new Map([
  ["gemini", "gcp.gemini"],
  ["google", "gcp.gemini"],
  ["vertex", "gcp.vertex_ai"],
  ["azure", "azure.ai.openai"],
  ["amazon-bedrock", "aws.bedrock"],
  ["mistral", "mistral_ai"],
  ["xai", "x_ai"],
]);

/** A model's id is `provider/name`, unless its author chose otherwise. */
export function ofModel(id: string): Attributes {
  const slash = id.indexOf("/");
  const provider = slash < 0 ? "custom" : id.slice(0, slash);
  return {
    "gen_ai.operation.name": "chat",
    "gen_ai.provider.name": PROVIDERS.get(provider) ?? provider,
    "gen_ai.request.model": id.slice(slash + 1),
  };
}

export function ofUsage(usage: Usage): Attributes {
  if (usage.unreportedCalls) return {};
  return {
    "gen_ai.usage.input_tokens": usage.inputTokens,
    "gen_ai.usage.output_tokens": usage.outputTokens,
    "gen_ai.usage.cache_read.input_tokens": usage.cachedInputTokens,
    "troupe.cost_usd": usage.costUsd,
  };
}

export function ofTool(tool: string, call: string): Attributes {
  return { "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool, "gen_ai.tool.call.id": call };
}

/** Taken from the entry's event, because the entry itself may hold what policies have not passed. */
export function ofToolContent(entry: Entry, state: RunState): Attributes {
  const { stage } = state.standing;
  const [event] = eventsOf({ entry, position: 0, at: 0, before: stage, after: stage }, state, presenter);
  if (event?.type === "tool.started") return { "gen_ai.tool.call.arguments": toJson(event.args) };
  return event?.type === "tool.finished" ? { "gen_ai.tool.call.result": toText(event.result) } : {};
}

/** Only a run that succeeded has an answer that every check has passed, and a guarded ancestor has not checked it yet. */
export function ofAnswer(state: RunState): Attributes {
  if (state.standing.stage.name !== "SUCCEEDED" || stepOptionsOf(state.created).quiet) return {};
  const answer = toRun(state, presenter).output;
  const parts = [{ type: "text", content: toText(answer) }];
  return { "gen_ai.output.messages": toJson([{ role: "assistant", parts, finish_reason: "stop" }]) };
}

function toText(value: unknown): string {
  return typeof value === "string" ? value : toJson(value);
}
