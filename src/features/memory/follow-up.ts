import { z } from "zod";
import {
  awaitFollowed,
  type BaseState,
  type Program,
  type RecordKey,
  type RunContext,
  recorded,
  type Step,
  WAITING,
} from "../../../actors/index.ts";
import { codec } from "../../base/codec.ts";
import type { Model } from "../../models/model.ts";
import { chosenModel, withFallback } from "../../models/providers/resolve.ts";
import { type Approval, checkAnswer } from "../../tools/answers.ts";
import { Guard } from "../safety/guard.ts";
import type { MemoryBank, MemoryChange } from "./bank.ts";
import { dayOf } from "./dates.ts";
import { evaluateCandidates } from "./evaluation.ts";
import { extract, foundBy } from "./extraction.ts";
import { followUpName, HANDOVER_KEY, type Handover } from "./handover.ts";
import { reportFailure } from "./jobs.ts";
import { idOf, MEMORY_KINDS, type MemoryWrite, type Provenance, textSchema } from "./memory.ts";
import type { MemoryAgent, MemoryService } from "./service.ts";

/** On top of the model's own retries. The delays are short, because a script that has finished waits for them. */
const RETRY = { retries: 2, delayMs: 500, exponential: true };

/** What an approver may put in place of a proposal. */
const editSchema = z.object({ text: textSchema });

interface FollowUpState extends BaseState {
  readonly agent: MemoryAgent;
  readonly bank: MemoryBank;
  readonly handover: Handover;
  readonly from: Provenance;
  readonly changes: readonly MemoryChange[];
  /** What is proposed for all users, with the texts that it would replace. */
  readonly proposals: readonly (MemoryChange & { readonly old: readonly string[] })[];
}

type FollowUpStep = Step<FollowUpState>;

const awaitOutcome: FollowUpStep = {
  name: "await_outcome",
  async run(_, context) {
    const { id, created } = context.run;
    if (created.follows === undefined) return { skipRest: true, note: "it follows no run" };
    const { follows } = created;
    const source = await awaitFollowed(context, follows);
    if (source?.standing.stage.name !== "SUCCEEDED") return { skipRest: true, note: "the run has not succeeded" };
    const handover = source.records.get(HANDOVER_KEY);
    if (handover?.followUp !== id) return { skipRest: true, note: "a later follow-up has the work" };
    return {
      handover,
      from: { runId: follows, sessionId: source.created.sessionId, at: new Date(source.created.at).toISOString() },
    };
  },
};

/** Before the evaluation, so that it is done even if that fails. */
const forget: FollowUpStep = {
  name: "forget",
  async run({ bank, handover }, context) {
    const ids = handover.wishes.flatMap((wish) => ("forget" in wish ? wish.forget : []));
    announce(context, await bank.erase(ids));
    return undefined;
  },
};

const extractStep: FollowUpStep = {
  name: "extract",
  applies: ({ handover }) => Boolean(handover.toExtract?.length) && !forgets(handover),
  async run({ agent, handover: { before, said, results, answer, toExtract = [] }, from }, context) {
    const material = { now: dayOf(from.at, { withTime: true }), before, message: said.join("\n\n"), results, answer };
    const kinds = toExtract.filter((kind) => !foundBy(kind, context));
    await Promise.all(kinds.map((kind) => extract(context, modelOf(agent, context), kind, material)));
    return undefined;
  },
};

const evaluate: FollowUpStep = {
  name: "evaluate",
  async run({ agent, bank, handover, from }, context) {
    const found = MEMORY_KINDS.flatMap((kind) => [
      ...handover.found.filter((candidate) => candidate.kind === kind),
      ...(foundBy(kind, context) ?? []),
    ]);
    const kept = await evaluateCandidates(context, {
      model: modelOf(agent, context),
      bank,
      guard: agent.policies && new Guard(context, agent.policies, undefined, []),
      handover: { ...handover, found: forgets(handover) ? [] : found },
      at: from.at,
    });
    const proposals = new Map<string, FollowUpState["proposals"][number]>();
    for (const change of kept.filter(({ memory }) => memory.kind === "culture")) {
      const id = idOf(change.memory);
      if (await bank.get(id)) continue;
      const old = await Promise.all(change.replaces.map((replaced) => bank.get(replaced)));
      proposals.set(id, { ...change, old: old.flatMap((memory) => memory?.text ?? []) });
    }
    return { changes: kept.filter(({ memory }) => memory.kind !== "culture"), proposals: [...proposals.values()] };
  },
};

const commit: FollowUpStep = {
  name: "commit",
  async run({ bank, changes, from }, context) {
    for (const [index, change] of changes.entries()) await keepOnce(context, `kept:${index}`, bank, change, from);
    return undefined;
  },
};

/** The only way from a conversation to the shared store. Each proposal is written as soon as it is approved. */
const share: FollowUpStep = {
  name: "share",
  applies: ({ proposals }) => proposals.length > 0,
  async run({ bank, proposals, from }, context) {
    let isWaiting = false;
    for (const [index, { memory, replaces, old }] of proposals.entries()) {
      const call = `share:${index + 1}`;
      const answer = context.ask(call, {
        id: `${call}:approval`,
        kind: "approval",
        tool: "share_memory",
        args: codec.encode({ text: memory.text, replaces: old }, "The proposal"),
        schema: z.toJSONSchema(editSchema),
        reason: "Every user of this agent would be told this.",
      }) as Approval | typeof WAITING;
      if (answer === WAITING) isWaiting = true;
      else if (answer.approve) {
        const { text } = editSchema.parse(answer.args ?? memory);
        await keepOnce(context, call, bank, { memory: { kind: "culture", text }, replaces }, from);
      }
    }
    return isWaiting ? WAITING : undefined;
  },
};

/** A request to forget something names it, so the jobs may well find it again. */
function forgets({ wishes }: Handover): boolean {
  return wishes.some((wish) => "forget" in wish);
}

function modelOf({ memory, model, fallback }: MemoryAgent, { run }: RunContext): Model {
  return memory?.model ?? withFallback(chosenModel(run.created.model ?? (model as Model)), fallback);
}

/** The write is idempotent. The record keeps a later walk from bringing back what has been deleted since. */
async function keepOnce(
  context: RunContext,
  key: RecordKey<true>,
  bank: MemoryBank,
  change: MemoryChange,
  from: Provenance,
): Promise<void> {
  if (context.run.records.has(key)) return;
  await context.commitUnderLease();
  announce(context, await bank.keep(change, from));
  context.add(recorded(key, true));
}

function announce(context: RunContext, writes: readonly MemoryWrite[]): void {
  for (const write of writes) context.add({ type: "memory.written", ...write });
}

/** Nobody waits for a follow-up, so its failures have to be reported. */
function reporting(step: FollowUpStep): FollowUpStep {
  return {
    ...step,
    async run(state, context) {
      try {
        return await step.run(state, context);
      } catch (error) {
        reportFailure(context, step.name, error);
        throw error;
      }
    },
  };
}

/** What happens once a run of the agent has ended. It is a run itself, so it survives as any other does. */
export function followUpProgram(agent: MemoryAgent, service: MemoryService): Program<FollowUpState> {
  return {
    name: followUpName(agent.name),
    steps: [awaitOutcome, forget, extractStep, evaluate, commit, share].map(reporting),
    retry: RETRY,
    budget: agent.budget,
    accept: () => undefined,
    // The steps add the rest before they read it.
    begin: ({ created }) => ({ agent, bank: service.bankOf(agent.name, created, agent.memory) }) as FollowUpState,
    check() {},
    checkAnswer: ({ question }, answer) =>
      checkAnswer(question, codec.decode(answer), { check: editSchema["~standard"].validate }),
  };
}
