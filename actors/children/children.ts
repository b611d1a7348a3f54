import { createHash } from "node:crypto";
import { type ErrorCode, isTroupeError, TroupeError, unless } from "../../machines/error.ts";
import { yieldIfOverdue } from "../dispatch/pace.ts";
import type { Seat } from "../dispatch/seat.ts";
import type { RunEvent } from "../events/events.ts";
import { type ChildEntry, type Codec, isSettledByRuntime, type Question } from "../journal/entries.ts";
import { type Asked, type Child, childsId, parentsId, rootsPrefix } from "../journal/family.ts";
import { WITHHELD } from "../journal/presenter.ts";
import { readRun } from "../journal/read-run.ts";
import { type Pending, type Run, rejectedRun } from "../journal/run.ts";
import type { RunState } from "../journal/run-state.ts";
import type { ChildRef, ChildRequest, StartRequest } from "../steps/executor.ts";
import { hostOf, type RunContext, WAITING, type Waiting } from "../steps/run-context.ts";
import { budgetLeft } from "../steps/spending.ts";
import { checkLimits, ENDS_THE_TREE } from "./ancestors.ts";

/** How soon a parent goes back to a child that a failing store has stopped. */
const REJOIN_MS = 1000;

/**
 * Makes a child run, or joins the one that this place in the run has made before, and waits for it with the worker
 * given back. If the child pauses, its questions become the parent's. A `seat` is passed on for it to take.
 */
export async function runChild(
  context: RunContext,
  key: string,
  request: ChildRequest,
  seat?: Seat,
  fingerprint?: string,
): Promise<Run | Waiting> {
  const { run } = context;
  const host = hostOf(context);
  let isFirst = !run.family.children.has(key);
  if (isFirst) {
    if (run.stopping) return WAITING;
    const { agent, takesOver } = request;
    checkLimits(context, agent);
    const isRemote = host.executor.isRemote(agent) || undefined;
    context.add({
      type: "child.started",
      child: key,
      id: childRunId(run, key),
      agent,
      takesOver,
      isRemote,
      request: fingerprint,
    });
  }
  const child = run.family.children.get(key) as Child;
  const { tenantId, userId, sessionId, scopes, priority = 0, metadata, watched } = run.created;
  const { options: stepOptions, takesOver: _, ...given } = request;
  const asked = {
    ...given,
    version: request.version === undefined ? host.programs.calleeVersion(run.created, request.agent) : request.version,
  };
  const inherited = { tenantId, userId, sessionId, scopes, watched, priority: priority + (request.priority ?? 0) };
  const budget = budgetLeft(context.accounts());
  const { origin } = child;
  return awaitChild(
    context,
    child,
    async (known) => {
      const ref = isFirst ? { isFirst, ...known } : known;
      isFirst = false;
      if (origin) {
        const { id, parent } = ref;
        const fork = {
          id,
          parent,
          isFirst: ref.isFirst,
          budget,
          maxScopes: scopes ?? [],
          repeatEffects: origin.repeatEffects,
        };
        const forking = host.executor.fork({ ...ref, id: origin.id }, fork).then(({ settled }) => settled);
        // An origin that was turned away, or never made, has no work to begin with.
        const forked = await forking.catch(unless("RUN_ENDED", "UNKNOWN_RUN"));
        if (forked) return forked;
      }
      const decoded = context.codec.decode(metadata) as StartRequest["metadata"];
      return host.executor.start({ ...asked, ...inherited, ...ref, budget, stepOptions, metadata: decoded }).settled;
    },
    seat,
  );
}

export function childRunId(parent: RunState, key: string): string {
  return runIdFor(`${key}\n${parent.id}`);
}

function runIdFor(identity: string): string {
  return `run_${createHash("sha256").update(identity).digest("hex").slice(0, 28)}`;
}

/** Unlike a child, a spawned run may be given its `id`. */
export type SpawnRequest = ChildRequest & { readonly id?: string | undefined };

/** Starts a run of its own for the same user, once for each `identity` or `id`, and resolves once that is stored. */
export async function spawnRun(
  context: RunContext,
  identity: string,
  { agent, version, input, id = runIdFor(identity) }: SpawnRequest,
): Promise<{ id: string }> {
  const host = hostOf(context);
  const { id: spawnedBy, created } = context.run;
  const { tenantId, userId, scopes, priority } = created;
  const request = { id, agent, version, input, spawnedBy, tenantId, userId, scopes, priority };
  // Only a call that is in the journal is made again with the same identity.
  await context.commit();
  await untilStoreWorks(context, () => host.executor.start(request).stored()).catch(unless("RUN_PRUNED"));
  return { id };
}

/** Passes on the answers that the parent holds for a child, and journals what the child comes to. */
export async function awaitChild(
  context: RunContext,
  child: Child,
  start?: (ref: ChildRef) => Promise<Run>,
  seat?: Seat,
): Promise<Run | Waiting> {
  const { executor } = hostOf(context);
  const ref = refTo(child, context.run);
  if (child.refusal) return rejectedRun(child.id, child.agent, child.refusal);
  if (child.status === "paused" && answersFor(child, context.run).length === 0) return WAITING;
  // A child must be in its parent's journal before it exists, or a cancel could not find it.
  await context.commit();
  // Thousands of children may have waited for the same commit.
  const pause = yieldIfOverdue();
  if (pause) await pause;
  context.throwIfStopped();
  seat?.passOn();
  context.onActivity?.("delegating");

  const refused = new Set<string>();
  const passOn = (): Promise<void> => passAnswers(context, child, ref, refused);
  const join = async (): Promise<Run> => {
    await passOn();
    return start && child.status === "working" ? start(ref) : executor.wait(ref);
  };
  // A child that is still busy can have questions, and so answers. What fails here is tried again by the next `join`.
  const stopListening = context.onChange(() => passOn().catch(() => {}));
  const report = async (): Promise<Run> => {
    const settled = await untilStoreWorks(context, join).finally(stopListening);
    if (child.status !== "ended") context.add(reportOn(child, settled, context.codec, refused));
    return settled;
  };
  const settled = await context.idle(report());
  const { error } = settled;
  if (error && ENDS_THE_TREE.has(error.code))
    throw context.fail(new TroupeError(error.code as ErrorCode, error.message));
  if (settled.status === "PAUSED") return WAITING;
  if (settled.output !== WITHHELD || child.isRemote) return settled;
  return { ...settled, output: context.codec.decode((await readChild(context, child))?.output) } as Run;
}

export function refTo({ id, agent, key, isRemote }: Child, parent: RunState): ChildRef {
  const { firstRoot } = parent.created.parent ?? parent.created;
  const prefix = isRemote ? "" : rootsPrefix(parent.created);
  return {
    id,
    agent,
    isRemote,
    parent: {
      id: parent.id,
      key,
      root: parent.created.parent?.root ?? parent.id,
      path: parent.path,
      ...(prefix && { prefix }),
      ...(firstRoot !== undefined && { firstRoot }),
    },
  };
}

/** What a parent journals of a child that has ended or paused. `reopened` questions were given an answer that it refused. */
export function reportOn(child: Child, settled: Run, codec: Codec, reopened?: ReadonlySet<string>): ChildEntry {
  const { own, ...usage } = settled.usage;
  const { key } = child;
  const withdrawn = settled.withdrawn?.map((id) => parentsId(key, id)).filter((id) => child.asked.has(id));
  if (settled.status !== "PAUSED") {
    const effects = settled.unknownEffects.map(({ tool, args }) => ({
      tool,
      args: codec.encode(args, "The arguments"),
    }));
    return {
      type: "child.ended",
      child: key,
      withdrawn,
      status: settled.status,
      refusal: child.isRemote && settled.status === "REJECTED" ? settled.error : undefined,
      usage,
      unknownEffects: effects.length > 0 ? effects : undefined,
    };
  }
  const open = new Map(settled.pending.map((pending) => [parentsId(key, pending.id), pending]));
  const questions = [...open]
    .filter(([id]) => !child.asked.has(id) || reopened?.has(id))
    .map(([id, pending]) => toQuestion(id, pending, codec));
  return {
    type: "child.asked",
    child: key,
    questions,
    withdrawn,
    closed: [...child.asked].filter((id) => !open.has(id)),
    paused: { usage },
  };
}

function toQuestion(id: string, { args, userInput, expiresAt, wakeAt, ...pending }: Pending, codec: Codec): Question {
  return {
    ...pending,
    id,
    args: codec.encode(args, "The arguments"),
    given: userInput === undefined ? undefined : codec.encode({ values: userInput }, "The input"),
    expiresAt: expiresAt === undefined ? undefined : Date.parse(expiresAt),
    wakeAt: wakeAt === undefined ? undefined : Date.parse(wakeAt),
  };
}

/** In the order in which they came, since that decides a race. */
function answersFor({ asked }: Child, { questions }: RunState): Asked[] {
  const answered = [...asked].flatMap((id) => questions.get(id) ?? []).filter(({ answer }) => answer !== undefined);
  return answered.sort((a, b) => (a.order ?? 0) - (b.order ?? 0));
}

async function passAnswers(context: RunContext, child: Child, ref: ChildRef, refused: Set<string>): Promise<void> {
  const pass = (answers: readonly Asked[]): Promise<void> => {
    const decoded = answers.map(({ question, answer }) => [
      childsId(child.key, question.id),
      context.codec.decode(answer),
    ]);
    return hostOf(context).executor.answer(ref, Object.fromEntries(decoded));
  };
  const answers = answersFor(child, context.run);
  if (answers.length === 0) return;
  try {
    await pass(answers);
  } catch (error) {
    if (!isTroupeError(error) || !REFUSALS.has(error.code)) throw error;
    // What the child still waits for is asked again. Timers and signals are not refused on their own.
    const waits = answers.filter(({ question }) => isSettledByRuntime(question));
    if (waits.length > 0 && error.code !== "RUN_ENDED") await pass(waits).catch(unless("RUN_ENDED"));
    if (waits.length === answers.length) return;
    for (const { question } of answers) if (!isSettledByRuntime(question)) refused.add(question.id);
    context.emit({ type: "run.warned", code: error.code, message: error.message });
  }
}

const REFUSALS: ReadonlySet<string> = new Set([
  "INVALID_ANSWER",
  "ALREADY_ANSWERED",
  "UNKNOWN_PENDING",
  "RUN_ENDED",
  "UNKNOWN_TOOL",
  "UNKNOWN_STEP",
  "GRAPH_CHANGED",
  "CODE_CHANGED",
  "FORBIDDEN",
  "INVALID_REQUEST",
  "BODY_TOO_LARGE",
]);

/** A store that fails has stopped the child, not ended it: the parent must not go on as if it had. */
export async function untilStoreWorks<Result>(context: RunContext, join: () => Promise<Result>): Promise<Result> {
  for (;;) {
    try {
      return await join();
    } catch (error) {
      if (!isTroupeError(error) || error.code !== "STORE_FAILED") throw error;
      await context.sleep(REJOIN_MS);
    }
  }
}

/** What the store has of a child, or nothing if it was never made or is another service's. */
export function readChild(context: RunContext, { id }: Pick<Child, "id">): Promise<RunState | undefined> {
  return untilStoreWorks(context, () => readRun(hostOf(context).store, id));
}

/** Starts a run that goes on after this one has ended, and resolves once it is stored. Asking again joins it. */
export function startFollowUp(context: RunContext, id: string, agent: string): Promise<void> {
  const { id: follows, created } = context.run;
  const { tenantId, userId, priority, model } = created;
  const version = hostOf(context).programs.calleeVersion(created, agent);
  const request = {
    id,
    agent,
    version,
    input: { runId: follows },
    follows,
    tenantId,
    userId,
    priority,
    model,
  };
  return untilStoreWorks(context, () => hostOf(context).executor.start(request).stored());
}

/** For a follow-up: the run that it follows, once that has ended or paused. The worker is given back meanwhile. */
export function awaitFollowed(context: RunContext, id: string): Promise<RunState | undefined> {
  const { executor, store } = hostOf(context);
  const settled = untilStoreWorks(context, () => executor.wait({ id, isLocal: true }).then(() => readRun(store, id)));
  return context.idle(settled.catch(unless("UNKNOWN_RUN")));
}

/** Whoever has taken over speaks for the run, so the run's own readers get that text as it is written. */
export function relayText(id: string, agent: string, context: RunContext): () => unknown {
  const { bus, executor, store } = hostOf(context);
  const relay = (event: RunEvent): void => {
    if (event.runId !== id) return;
    if (event.type === "text.delta" || event.type === "reasoning.delta")
      context.emit({ type: event.type, text: event.text });
    if (event.type === "reasoning.reset") context.emit({ type: event.type });
    if (event.type === "text.reset") context.resetText();
  };
  // With a shared queue, any worker may get the child.
  if (!executor.isRemote(agent) && !store.sharedQueue) return bus.subscribe(id, { fact() {}, live: relay });
  const branch = executor.branch({ id, agent }, { push: relay, end() {} });
  // The result may overtake the last of the text.
  return () => branch.level()?.then(() => branch.stop());
}
