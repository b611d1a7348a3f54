import { untilStoreWorks } from "../../../actors/children/children.ts";
import type { RunContext } from "../../../actors/run/run-context.ts";
import { TroupeError, unless } from "../../../machines/error.ts";
import { stepOptionsOf } from "../../creation.ts";
import { recordedReply } from "../../models/ask.ts";
import { modelOf } from "../../pipeline/select-model.ts";
import type { AgentStep, PipelineState } from "../../pipeline/state.ts";
import { steersOf } from "../../safety/passed.ts";
import { toText } from "../../tools/result.ts";
import { reportFailure } from "./ask.ts";
import { extract, foundBy, giveUp } from "./extraction.ts";
import { followUpId, handOver, type Wish, wishesOf } from "./handover.ts";
import { lineOf, type MemoryKind } from "./memory.ts";

/** How much of a message memory reads, so that a pasted document is not paid for once more by each job. */
const MAX_READ_CHARS = 8000;

/** The jobs under way. They outlast a walk through the steps, which a retry or a steering message repeats. */
const underWay = new WeakMap<RunContext, Promise<unknown>>();

function clip(text: string): string {
  return text.slice(0, MAX_READ_CHARS).toWellFormed();
}

function requestText({ input }: PipelineState): string {
  return clip(toText(input).text);
}

/** With no user, there is only what all users share. */
function kindsOf({ agent, userId }: PipelineState): readonly MemoryKind[] {
  return agent.memory?.kinds.filter((kind) => userId !== undefined || kind === "culture") ?? [];
}

function remembers(state: PipelineState): boolean {
  return state.agent.memory !== undefined && kindsOf(state).length > 0;
}

/** A sub-task leaves it to its parent, which has the same input and may yet fail. */
function keeps(state: PipelineState): boolean {
  return remembers(state) && !state.options.subTask;
}

/** Derived, so that no journal has a copy of what may later be erased. */
export const loadMemory: AgentStep = {
  name: "load_memory",
  derived: true,
  applies: remembers,
  async run(state, context) {
    const shelf = state.toolServices.memory.shelfOf(state.agent.name, state.userId);
    try {
      const [profile, recalled] = await Promise.all([
        shelf.profile(),
        shelf.search(requestText(state), { signal: context.signal }),
      ]);
      const pass = (lines: string[]): string[] | Promise<string[]> => state.guard?.sift(lines, "memory") ?? lines;
      return {
        profile: (await pass(profile.map(lineOf))).join("\n") || undefined,
        recalled: await pass(recalled.map(lineOf)),
      };
    } catch (error) {
      reportFailure(context, "recall", error);
      return { note: "nothing could be recalled" };
    }
  },
};

export const startBackground: AgentStep = {
  name: "start_background",
  derived: true,
  applies: keeps,
  run(state, context) {
    if (underWay.has(context)) return undefined;
    const model = state.agent.memory?.model ?? modelOf(state);
    const message = requestText(state);
    const jobs = kindsOf(state)
      .filter((kind) => !foundBy(kind, context))
      .map((kind) =>
        extract(context, model, kind, { message, profile: kind === "profile" ? state.profile : undefined }),
      );
    underWay.set(context, Promise.allSettled(jobs));
    return undefined;
  },
};

export const joinBackground: AgentStep = {
  name: "join_background",
  derived: true,
  applies: keeps,
  async run(state, context) {
    const { run } = context;
    await awaitJobs(state, context);
    const found = kindsOf(state).flatMap((kind) => foundBy(kind, context) ?? []);
    const wishes = [...(await wishesOfSubTasks(state, context)), ...wishesOf(run)];
    if (found.length + wishes.length === 0) return { note: "nothing to keep" };

    const followUp = followUpId(run);
    const written = state.revised ?? (state.answerKey && recordedReply(context, state.answerKey)?.text);
    // What the model wrote has not passed the policies.
    const answer = written && state.guard ? toText(state.output).text : written;
    const said = [requestText(state), ...steersOf(run).map(clip)];
    handOver(context, { followUp, said, answer: answer && clip(answer), found, wishes });
    // The follow-up is stored before the run's ending, so no run can succeed and be forgotten.
    await context.commit();
    await state.toolServices.memory.startFollowUp(followUp, context);
    return undefined;
  },
};

async function wishesOfSubTasks({ agent, toolServices }: PipelineState, context: RunContext): Promise<Wish[]> {
  const own = [...context.run.family.children.values()].filter((child) => child.agent === agent.name);
  const children = await untilStoreWorks(context, () =>
    Promise.all(own.map(({ id }) => toolServices.memory.local.stateOf(id).catch(unless("UNKNOWN_RUN")))),
  );
  return children.flatMap((child) =>
    child?.standing.stage.name === "SUCCEEDED" && stepOptionsOf(child.created).subTask ? wishesOf(child) : [],
  );
}

async function awaitJobs(state: PipelineState, context: RunContext): Promise<void> {
  const jobs = underWay.get(context);
  if (!jobs) return;
  const { memoryWaitMs } = state.settings;
  let timer: NodeJS.Timeout | undefined;
  const timeUp = new Promise<true>((resolve) => {
    timer = setTimeout(resolve, memoryWaitMs, true);
  });
  const isLate = (await Promise.race([jobs, timeUp])) === true;
  clearTimeout(timer);
  if (!isLate) return;
  const message = `It was not done ${memoryWaitMs} ms after the answer. Use a faster memory.model, or raise memoryWaitMs.`;
  for (const kind of kindsOf(state)) giveUp(context, kind, new TroupeError("MODEL_TIMEOUT", message));
}
