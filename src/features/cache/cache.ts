import {
  type Additions,
  type RunContext,
  type RunState,
  readRun,
  recorded,
  type StoreConnection,
} from "../../../actors/index.ts";
import { isTroupeError } from "../../../machines/error.ts";
import { codec } from "../../base/codec.ts";
import { digestOf } from "../../base/digest.ts";
import { replyKey } from "../../pipeline/conversation.ts";
import { type Embedder, embed, type Vector } from "../../search/embedder.ts";
import { shortened } from "../../search/query.ts";
import { type CachedAnswer, cacheAddress, cacheAt, type Hit, LOOKUP_KEY, type Lookup } from "./answer-cache.ts";
import type { CacheKey, CachePolicy, CacheState } from "./options.ts";

/** Answers that have passed `isReusable`, so that their runs are not read again. */
const reusable = new WeakSet<CachedAnswer>();

export async function lookUp(state: CacheState, context: RunContext): Promise<Additions<CacheState>> {
  const { run } = context;
  if (context.sandbox?.past) return { note: "not used: the run is a replay" };
  if (run.steers.length > 0) return { note: "not used: the run was steered" };
  let lookup = run.records.get(LOOKUP_KEY);
  if (lookup?.hit) return answerWith(lookup.hit);
  if (state.guard?.vault.isEmpty === false) return { note: "not used: the run has placeholders" };
  if (run.created.forkOf) return { note: "not used: the run is a fork" };
  if (run.created.replaces) return { note: "not used: the run answers a turn again" };

  const policy = state.agent.cache as CachePolicy;
  const key = {
    input: digestOf(codec.encode(state.input, "The input")),
    context: digestOf(await policy.contextOf(state)),
  };
  if (!lookup) {
    lookup = await find(key, policy, state, context);
    context.add(recorded(LOOKUP_KEY, lookup));
  }
  if (lookup.hit) return answerWith(lookup.hit);
  // A run that began under another definition gives an answer that belongs to neither.
  return { cacheKey: lookup.context === key.context ? lookup : undefined, note: "miss" };
}

function answerWith({ run, output, similarity }: Hit): Additions<CacheState> {
  const how = similarity === undefined ? "hit" : `hit by meaning (${similarity.toFixed(3)})`;
  const note = `${how}: the answer of ${run}`;
  return { output: codec.decode(output), isCacheHit: true, steersRead: 0, skipRest: true, note };
}

async function find(key: CacheKey, policy: CachePolicy, state: CacheState, context: RunContext): Promise<Lookup> {
  const { store } = state.services;
  const answers = await cacheAt(store, cacheAddress(state, state.agent.name)).answers();
  const alike = answers.filter((answer) => answer.context === key.context);
  for (const answer of alike) {
    if (answer.input === key.input && (await isReusable(answer, store)))
      return { ...key, hit: hitOn(answer, policy, context) };
  }

  const { byMeaning } = policy;
  const vector = byMeaning && (await vectorOf(state, byMeaning.embedder, context));
  if (!vector) return key;
  for (const { answer, similarity } of nearest(alike, vector, byMeaning.threshold)) {
    if (await isReusable(answer, store)) return { ...key, hit: { ...hitOn(answer, policy, context), similarity } };
  }
  return { ...key, vector };
}

function hitOn(answer: CachedAnswer, { carried }: CachePolicy, context: RunContext): Hit {
  for (const { field, key } of carried) if (answer[field] !== undefined) context.add(recorded(key, answer[field]));
  return { run: answer.run, output: answer.output };
}

/** An answer is stored before its run ends, and the run may yet be cancelled or steered, or fail. */
async function isReusable(answer: CachedAnswer, store: StoreConnection): Promise<boolean> {
  if (reusable.has(answer)) return true;
  const origin = await readRun(store, answer.run);
  if (hasSucceeded(origin) && origin.steers.length + origin.questions.size + origin.discards === 0)
    reusable.add(answer);
  return reusable.has(answer);
}

/** Only for a text that is short enough to embed whole. The rest of a longer one could change the answer. */
async function vectorOf({ input }: CacheState, embedder: Embedder, context: RunContext): Promise<Vector | undefined> {
  if (typeof input !== "string" || input === "" || shortened(input) !== input) return undefined;
  try {
    return (await embed(embedder, [input], context.signal))[0];
  } catch (error) {
    if (!isTroupeError(error)) throw error;
    context.emit({
      type: "run.warned",
      code: error.code,
      message: `The cache went by exact text alone. ${error.message}`,
    });
    return undefined;
  }
}

/** Nearest first. */
function nearest(
  answers: readonly CachedAnswer[],
  query: Vector,
  threshold: number,
): { answer: CachedAnswer; similarity: number }[] {
  const wanted = floatsOf(query);
  const similarityTo = (vector: Vector): number =>
    floatsOf(vector).reduce((sum, value, at) => sum + value * (wanted[at] as number), 0);
  return answers
    .flatMap((answer) =>
      answer.vector?.space === query.space ? { answer, similarity: similarityTo(answer.vector) } : [],
    )
    .filter(({ similarity }) => similarity >= threshold)
    .sort((a, b) => b.similarity - a.similarity);
}

function floatsOf({ floats }: Vector): Float32Array {
  return new Float32Array(new Uint8Array(Buffer.from(floats, "base64")).buffer);
}

/** Caches the run's answer, or gives the reason why not. */
export async function storeAnswer(state: CacheState, { run }: RunContext): Promise<string | undefined> {
  if (state.guard?.vault.isEmpty === false) return "the run has placeholders, which stand for nothing in another";
  const { ttlMs, maxBytes, carried, shortfallOf } = state.agent.cache as CachePolicy;
  const { store } = state.services;
  const obstacle = await obstacleIn(run, shortfallOf, store);
  if (obstacle) return obstacle;
  const answer: CachedAnswer = {
    type: "answer.cached",
    run: run.id,
    ...(state.cacheKey as CacheKey),
    ...Object.fromEntries(carried.map(({ field, of }) => [field, of(run)])),
    expiresAt: Date.now() + ttlMs,
    output: state.unguarded === undefined ? codec.encode(state.output, "The run's output") : state.unguarded,
  };
  const fits = await cacheAt(store, cacheAddress(state, state.agent.name)).put(answer, maxBytes);
  return fits ? undefined : `the answer is over the cache's maxBytes of ${maxBytes}`;
}

/** Why the run's answer cannot stand in for another run's, if it cannot. */
async function obstacleIn(
  run: RunState,
  shortfallOf: CachePolicy["shortfallOf"],
  store: StoreConnection,
): Promise<string | undefined> {
  const own = ownObstacleIn(run) ?? shortfallOf(run);
  if (own) return `"${run.created.agent}" ${own}`;
  for (const { id, agent, isRemote } of run.hasChildren ? run.family.children.values() : []) {
    if (isRemote) return `"${agent}" is remote, so what it did is not known`;
    const child = await readRun(store, id);
    const obstacle = hasSucceeded(child) ? await obstacleIn(child, shortfallOf, store) : `"${agent}" did not succeed`;
    if (obstacle) return obstacle;
  }
  return undefined;
}

function hasSucceeded(run: RunState | undefined): run is RunState {
  return run?.standing.stage.name === "SUCCEEDED";
}

function ownObstacleIn({ steers, questions, hasEffects, calls, records }: RunState): string | undefined {
  if (steers.length > 0) return "was steered";
  if (questions.size > 0) return "paused";
  if (hasEffects) return "called a tool that is not a read";
  for (let turn = 1; records.has(replyKey(turn)); turn++) {
    const { opaque, sources } = records.get(replyKey(turn)) ?? {};
    if (opaque?.toolChars || sources) return "used a provider's own tool";
  }
  for (const { tool, result } of calls.values()) {
    if (result?.isError) return `got an error from "${tool}"`;
    if (result?.state ?? result?.metadata) return `changed its state or metadata in "${tool}"`;
  }
  return undefined;
}
