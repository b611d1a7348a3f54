import { z } from "zod";
import { RETRIEVAL_STEP, type SourcedPassage } from "../../actors/state/sources.ts";
import { queriesOf } from "../pipeline/queries.ts";
import type { AgentStep, PipelineState } from "../pipeline/state.ts";
import { byPriority, inTurns } from "../search/query.ts";
import { validate } from "../validate.ts";
import type { BaseOptions, RetrievalContext, Retriever } from "./options.ts";
import { searchBase } from "./passages.ts";

type Knowledge = readonly (BaseOptions | Retriever)[];

const passagesSchema = z.array(
  z.object({
    source: z.string(),
    text: z.string(),
    document: z.string().optional(),
    heading: z.string().optional(),
    page: z.int().optional(),
  }),
);

/** Recorded, so that a run which resumes goes on from the passages that it began with. */
export const retrieveKnowledge: AgentStep = {
  name: RETRIEVAL_STEP,
  applies: ({ agent }) => agent.knowledge.length > 0,
  async run(state, { signal }) {
    const passages = await retrieve(state.agent.knowledge, queriesOf(state), state, signal);
    return { passages, note: `${passages.length} found` };
  },
};

async function retrieve(
  knowledge: Knowledge,
  queries: readonly string[],
  { userId, scopes, dependencies, toolServices, guard }: PipelineState,
  signal: AbortSignal,
): Promise<SourcedPassage[]> {
  const lists = await Promise.all(
    knowledge.map((each) =>
      typeof each === "function"
        ? askRetriever(each, queries, { userId, scopes, dependencies, signal })
        : searchBase(toolServices.collections, each, queries, signal),
    ),
  );
  // A prompt that is too long loses passages from the end, so each list's best come first.
  const found = inTurns(lists);
  return guard ? guard.sift(found, "knowledge", mapPassage) : found;
}

/** Gives no more passages than the retriever does for one query. */
async function askRetriever(
  retriever: Retriever,
  queries: readonly string[],
  context: RetrievalContext,
): Promise<SourcedPassage[]> {
  const what = "A retriever must give a list of { source, text }";
  const lists = await Promise.all(
    queries.map(async (query) => validate(passagesSchema, await retriever(query, context), "STEP_FAILED", what)),
  );
  const most = Math.max(...lists.map(({ length }) => length));
  return byPriority(lists, ({ source, text }) => `${source}\n${text}`).slice(0, most);
}

function mapPassage(passage: SourcedPassage, change: (text: string) => string): SourcedPassage {
  const fields = Object.entries(passage).map(([name, value]) => [
    name,
    typeof value === "string" ? change(value) : value,
  ]);
  return Object.fromEntries(fields);
}
