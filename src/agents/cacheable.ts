import { type Encoded, type RunState, versionedName } from "../../actors/index.ts";
import { codec } from "../base/codec.ts";
import { digestOf } from "../base/digest.ts";
import type { Runnable } from "../base/runnable.ts";
import { REPORTS_KEY, shortfallOf } from "../features/answers/report.ts";
import type { Cacheable } from "../features/cache/options.ts";
import { instructionsOf } from "../features/context/steps.ts";
import { versionsOf } from "../features/knowledge/passages.ts";
import { RETRIEVAL_KEY, sourcesOf } from "../features/knowledge/retrieval.ts";
import type { HistoryTurn } from "../features/sessions/turn.ts";
import type { Model } from "../models/model.ts";
import { modelOf } from "../pipeline/select.ts";
import { infoOf } from "../pipeline/state.ts";
import type { Tool } from "../tools/tool.ts";
import type { Graph } from "./graphs/graph.ts";
import type { AgentState } from "./steps.ts";

/** By a toolbox's map, which is another once its tools have changed. */
const toolDigests = new WeakMap<object, string>();
const turnDigests = new WeakMap<HistoryTurn, string>();

/** What the cache has to know of an agent's other features. */
export const cacheable: Cacheable = {
  contextOf,
  shortfallOf,
  carried: [
    { field: "reports", key: REPORTS_KEY, of: ({ records }) => records.get(REPORTS_KEY) },
    { field: "retrieved", key: RETRIEVAL_KEY, of: retrievedBy },
  ],
};

function retrievedBy(run: RunState): Encoded | undefined {
  const passages = sourcesOf(run);
  return passages && codec.encode({ passages }, "The sources");
}

async function contextOf(state: AgentState): Promise<unknown> {
  const { agent, scopes, metadata, options, session, history } = state;
  const values = [metadata, options.attachments, options.conversation, await agent.cache?.key?.(infoOf(state))];
  const team = teamOf(agent as Described);
  return [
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
    await versionsOf(team.filter(({ kind }) => kind === "agent") as Described[], state.services.collections, state),
  ];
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
  const { kind, description, version } = runnable;
  const name = versionedName({ agent: runnable.name, version });
  if (kind === "agent") return [name, describeAgent(runnable as Described)];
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
    ...(agent.runTools ? [agent.runTools.choose] : []),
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

type Described = AgentState["agent"] & Runnable;
