import { type RunContext, readChild, recorded, startFollowUp } from "../../../actors/index.ts";
import { TroupeError } from "../../../machines/error.ts";
import { within } from "../../base/waiting.ts";
import { queriesOf } from "../../pipeline/conversation.ts";
import { modelOf } from "../../pipeline/select.ts";
import { type AgentStep, stepOptionsOf } from "../../pipeline/state.ts";
import { dayOf } from "./dates.ts";
import { exchangeOf, requestText, saidBefore } from "./exchange.ts";
import { extract, foundBy, giveUp, hasFailed, needsOutcome } from "./extraction.ts";
import { followUpId, followUpName, HANDOVER_KEY, type Wish, wishesOf } from "./handover.ts";
import { reportFailure } from "./jobs.ts";
import type { MemoryKind } from "./memory.ts";
import { type MemoryLine, recall } from "./recall.ts";
import type { MemoryState } from "./service.ts";

/** The jobs under way. They outlast a walk through the steps, which a retry or a steering message repeats. */
const underWay = new WeakMap<RunContext, Promise<unknown[]>>();

function textsOf(lines: readonly MemoryLine[]): string[] {
  return lines.map(({ text }) => text);
}

/** With no user, there is only what all users share. */
function kindsOf({ agent, userId }: MemoryState): readonly MemoryKind[] {
  return agent.memory?.kinds.filter((kind) => userId !== undefined || kind === "culture") ?? [];
}

/** Those whose jobs need only the input, and so run beside the model call. */
function earlyKindsOf(state: MemoryState): readonly MemoryKind[] {
  return kindsOf(state).filter((kind) => !needsOutcome(kind));
}

function remembers(state: MemoryState): boolean {
  return state.agent.memory !== undefined && kindsOf(state).length > 0;
}

/** A sub-task leaves it to its parent, which has the same input and may yet fail. */
function keeps(state: MemoryState): boolean {
  return remembers(state) && !state.options.subTask;
}

/** Derived, so that no journal has a copy of what may later be erased. */
export const loadMemory: AgentStep<MemoryState> = {
  name: "load_memory",
  derived: true,
  applies: remembers,
  async run(state, context) {
    const { agent, guard } = state;
    const bank = state.services.memory.bankOf(agent.name, state, agent.memory);
    try {
      const options = { maxChars: agent.memory?.maxChars ?? 0, guard, signal: context.signal };
      const { profile, learnings, others, stored } = await recall(bank, [queriesOf(state)], options);
      const { created } = context.sandbox?.past?.stateOf(context.run) ?? context.run;
      const today = stored.size > 0 ? [`Today is ${dayOf(created.at)}.`] : [];
      return {
        profile: textsOf(profile).join("\n") || undefined,
        learnings: textsOf(learnings),
        recalled: [...today, ...textsOf(others)],
      };
    } catch (error) {
      reportFailure(context, "recall", error);
      return { note: "nothing could be recalled" };
    }
  },
};

export const startBackground: AgentStep<MemoryState> = {
  name: "start_background",
  derived: true,
  applies: keeps,
  run(state, context) {
    // In a sandbox no later run comes to recall anything.
    if (underWay.has(context) || context.sandbox) return undefined;
    const model = state.agent.memory?.model ?? modelOf(state);
    const now = dayOf(context.run.created.at, { withTime: true });
    const material = { now, before: saidBefore(state), message: requestText(state) };
    const jobs = earlyKindsOf(state)
      .filter((kind) => !foundBy(kind, context))
      .map((kind) => extract(context, model, kind, { ...material, profile: state.profile }));
    underWay.set(context, Promise.allSettled(jobs));
    return undefined;
  },
};

export const joinBackground: AgentStep<MemoryState> = {
  name: "join_background",
  derived: true,
  applies: keeps,
  async run(state, context) {
    const { run } = context;
    if (context.sandbox) return undefined;
    await awaitJobs(state, context);
    const found = kindsOf(state).flatMap((kind) => foundBy(kind, context) ?? []);
    const wishes = [...(await wishesOfSubTasks(state, context)), ...wishesOf(run)];
    const failed = earlyKindsOf(state).filter((kind) => hasFailed(kind, context));
    const toExtract = kindsOf(state).filter((kind) => needsOutcome(kind) && !foundBy(kind, context));
    const note = failed.length > 0 ? `jobs failed: ${failed.join(", ")}` : undefined;
    if (found.length + wishes.length + toExtract.length === 0) return { note: note ?? "nothing to keep" };

    const followUp = followUpId(run);
    context.add(recorded(HANDOVER_KEY, { followUp, ...exchangeOf(state, context), found, toExtract, wishes }));
    // The follow-up is stored before the run's ending, so no run can succeed and be forgotten.
    await context.commit();
    await startFollowUp(context, followUp, followUpName(context.run.created.agent));
    return { note };
  },
};

async function wishesOfSubTasks({ agent }: MemoryState, context: RunContext): Promise<Wish[]> {
  const own = [...context.run.family.children.values()].filter((child) => child.agent === agent.name);
  const children = await Promise.all(own.map((child) => readChild(context, child)));
  return children.flatMap((child) =>
    child?.standing.stage.name === "SUCCEEDED" && stepOptionsOf(child.created).subTask ? wishesOf(child) : [],
  );
}

async function awaitJobs(state: MemoryState, context: RunContext): Promise<void> {
  const jobs = underWay.get(context);
  if (!jobs) return;
  const { memoryWaitMs } = state.settings;
  if (await within(memoryWaitMs, jobs)) return;
  const message = `It was not done ${memoryWaitMs} ms after the answer. Use a faster memory.model, or raise memoryWaitMs.`;
  for (const kind of earlyKindsOf(state)) giveUp(context, kind, new TroupeError("MODEL_TIMEOUT", message));
}
