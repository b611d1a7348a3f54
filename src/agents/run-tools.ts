// An agent whose `tools` is a function. Its own `toolbox` has only the built-in ones, and each run gets another.

import type { Program, RunState } from "../../actors/index.ts";
import { codec } from "../base/codec.ts";
import { STEP_CALL_PREFIX } from "../pipeline/custom.ts";
import { resolveDependencies } from "../pipeline/hooks.ts";
import { type AgentStep, infoOf, type PipelineState, type RunInfo } from "../pipeline/state.ts";
import type { Approval } from "../tools/answers.ts";
import type { Toolbox } from "../tools/toolbox.ts";

/** For how many different lists of tools an agent keeps the toolbox, and with it the catalog and its index. */
const MAX_TOOLBOXES_KEPT = 256;

/** Makes a toolbox only for a list of other objects than those of a recent one. */
export function reusing<Item extends object>(
  make: (items: readonly Item[]) => Toolbox,
): (items: readonly Item[]) => Toolbox {
  const numbers = new WeakMap<Item, number>();
  const kept = new Map<string, Toolbox>();
  let count = 0;
  return (items) => {
    for (const item of items) if (!numbers.has(item)) numbers.set(item, count++);
    const key = items.map((item) => numbers.get(item)).join();
    const toolbox = kept.get(key) ?? make(items);
    kept.delete(key);
    kept.set(key, toolbox);
    if (kept.size > MAX_TOOLBOXES_KEPT) kept.delete(kept.keys().next().value as string);
    return toolbox;
  };
}

/** A session's metadata is left out: an answer is checked outside the session, and must find the same tools. */
async function resolveTools<State extends PipelineState>(
  state: State,
  { created }: RunState,
): Promise<Pick<State, "agent" | "dependencies">> {
  const { dependencies } = await resolveDependencies.run(state);
  const metadata = (codec.decode(created.metadata) ?? {}) as RunInfo["metadata"];
  const { agent } = state;
  const toolbox = await agent.runTools?.toolboxFor({ ...infoOf(state), metadata, dependencies });
  return { dependencies, agent: { ...agent, toolbox: toolbox ?? agent.toolbox } };
}

/** Takes the place of `resolve_dependencies`: tools can no more be stored than connections can. */
export const resolveDependenciesAndTools: AgentStep = {
  ...resolveDependencies,
  applies: () => true,
  async run(state, { run }) {
    const resolved = await resolveTools(state, run);
    await state.services.tools.health.adopt(resolved.agent);
    return resolved;
  },
};

export type ToolChecks = Pick<Program, "check" | "checkAnswer">;

/** The checks that need the run's tools, which `check` cannot wait for. */
export function withRunTools<State extends PipelineState>(
  begin: (run: RunState) => State,
  checksOf: (agent: State["agent"]) => ToolChecks,
): Pick<Program, "rehearse" | "checkAnswer"> {
  async function agentOf(run: RunState): Promise<State["agent"]> {
    const state = begin(run);
    const { agent } = await resolveTools(state, run);
    await agent.toolbox.screen(AbortSignal.timeout(state.settings.toolTimeoutMs), state.services.tools.health.log);
    return agent;
  }
  return {
    async rehearse(run, answers) {
      // A function that throws says nothing of the tools, and is for the step to report.
      const agent = run.lastOwner === undefined ? undefined : await agentOf(run).catch(() => undefined);
      if (agent) checksOf(agent).check(run, answers);
    },
    async checkAnswer(asked, answer, run) {
      const agent = await agentOf(run);
      const checks = checksOf(agent);
      // The function may give other tools than it did, even in the runtime that had the run last.
      const isGone =
        !asked.call.startsWith(STEP_CALL_PREFIX) && !agent.toolbox.all.has(run.calls.get(asked.call)?.tool ?? "");
      if (isGone && (codec.decode(answer) as Approval).approve !== false) checks.check(run);
      await checks.checkAnswer(asked, answer, run);
    },
  };
}
