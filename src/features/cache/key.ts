import type { Graph } from "../../agents/graphs/graph.ts";
import { codec } from "../../base/codec.ts";
import { digestOf } from "../../base/digest.ts";
import type { Runnable } from "../../base/runnable.ts";
import type { Model } from "../../models/model.ts";
import { modelOf } from "../../pipeline/select.ts";
import { infoOf } from "../../pipeline/state.ts";
import type { Tool } from "../../tools/tool.ts";
import type { AnswerState } from "../answers/options.ts";
import { instructionsOf } from "../context/steps.ts";
import { basesOf, type KnowledgeState } from "../knowledge/options.ts";
import { passagesOf } from "../knowledge/passages.ts";
import type { MemoryState } from "../memory/service.ts";
import type { PlanState } from "../planning/options.ts";
import type { HistoryTurn } from "../sessions/turn.ts";
import type { CacheKey, CacheState } from "./options.ts";

/** By a toolbox's map, which is another once its tools have changed. */
const toolDigests = new WeakMap<object, string>();
const turnDigests = new WeakMap<HistoryTurn, string>();

/** Everything known that the answer depends on. The user and the agent's name choose the cache. */
export async function keyOf(state: CacheState): Promise<CacheKey> {
  const { agent, scopes, metadata, options, session, history } = state;
  const values = [metadata, options.attachments, options.conversation, await agent.cache?.key?.(infoOf(state))];
  const team = teamOf(agent as Described & Runnable);
  const bases = basesOf(team.filter(({ kind }) => kind === "agent") as (Runnable & Described)[]);
  const context = [
    scopes.toSorted(),
    team.map(describe),
    await instructionsOf(state),
    describeModel(modelOf(state)),
    codec.encode(values, "The cache key"),
    [...(session?.state.state ?? [])],
    session?.state.summary?.summary,
    history.map(digestOfTurn),
    state.profile,
    state.learnings,
    // Their order follows the words of the input, which a hit by meaning does not share.
    state.recalled.toSorted(),
    await Promise.all(bases.map((base) => passagesOf(state.services.collections, base).version())),
  ];
  return { input: digestOf(codec.encode(state.input, "The input")), context: digestOf(context) };
}

function digestOfTurn(turn: HistoryTurn): string {
  const digest = turnDigests.get(turn) ?? digestOf(turn.messages);
  turnDigests.set(turn, digest);
  return digest;
}

function teamOf(leader: Runnable): Runnable[] {
  const team = new Set([leader]);
  for (const member of team) for (const callee of member.callees()) team.add(callee);
  return [...team];
}

function describe(runnable: Runnable): unknown {
  const { kind, name, description } = runnable;
  if (kind === "agent") return [name, describeAgent(runnable as Runnable & Described)];
  const graph = kind === "graph" ? (runnable as Graph) : undefined;
  const tasks = Object.entries(graph?.tasks ?? {}).map(([key, task]) => [
    key,
    { ...task, agent: task.agent?.name, graph: task.graph?.name },
  ]);
  return [name, description, graph?.merge, tasks];
}

function describeAgent(agent: Described): unknown {
  const { model, fallback = {}, planner, hooks } = agent;
  return [
    agent.instructions,
    typeof model === "function" ? model : describeModel(model),
    Object.values(fallback).map((chain) => chain.map(describeModel)),
    describeModel(agent.parserModel),
    planner && { ...planner, model: describeModel(planner.model) },
    Object.values(agent.answers ?? {}).map((each) => each && { ...each, model: describeModel(each.model) }),
    describeTools(agent.toolbox.all),
    agent.outputFormat?.instruction,
    hooks,
    Object.values(agent.policies ?? {}).map((list) => list.map(({ name, action, version }) => [name, action, version])),
    agent.steps.map(({ name }) => name),
    agent.maxToolCalls,
    agent.contextBudget,
    agent.knowledge.map((each) => (typeof each === "function" ? each : [each.name, each.embedder?.id, each.limit])),
  ];
}

function describeModel(model: Model | undefined): unknown {
  return model && [model.id, model.version];
}

function describeTools(tools: ReadonlyMap<string, Tool>): string {
  const digest =
    toolDigests.get(tools) ??
    digestOf(
      Array.from(tools.values(), (tool) => [
        tool.spec,
        tool.effect,
        tool.scopes,
        tool.needsApproval,
        tool.input?.schema,
        tool.stopsRun,
        tool.execute,
      ]),
    );
  toolDigests.set(tools, digest);
  return digest;
}

/** An agent, with the options of other features that shape its answers. */
type Described = (CacheState & KnowledgeState & MemoryState & PlanState & AnswerState)["agent"];
