import { z } from "zod";
import { type Encoded, type RecordKey, type RunState, type RunView, recorded } from "../../../actors/index.ts";
import { codec } from "../../base/codec.ts";
import { validate } from "../../base/validate.ts";
import { distinctPassages, passageKey, type SourcedPassage } from "../../models/sources.ts";
import { queriesOf } from "../../pipeline/conversation.ts";
import type { AgentStep } from "../../pipeline/state.ts";
import { interleave, interleaveByPriority } from "../../search/query.ts";
import { callerOf } from "../../tools/context.ts";
import { type Tool, tool } from "../../tools/tool.ts";
import type { Knowledge, KnowledgeState, RetrievalContext, Retriever } from "./options.ts";
import { passagesOf, searchBase } from "./passages.ts";

const passagesSchema = z.array(
  z.object({
    source: z.string(),
    text: z.string(),
    document: z.string().optional(),
    heading: z.string().optional(),
    page: z.int().optional(),
  }),
);

/** The record that the runner makes of the step's result. */
export const RETRIEVAL_KEY: RecordKey<Encoded<{ passages?: readonly SourcedPassage[] } | undefined>> =
  "step:retrieve_knowledge";

function searchKey(number: number): RecordKey<Encoded<SourcedPassage[]>> {
  return `sources:${number}`;
}

/** The passages of each search that the model has made. */
function searchesIn({ records }: RunState): Encoded<SourcedPassage[]>[] {
  const searches: Encoded<SourcedPassage[]>[] = [];
  for (let found = records.get(searchKey(1)); found; found = records.get(searchKey(searches.length + 1)))
    searches.push(found);
  return searches;
}

export function sourcesOf(run: RunState): readonly SourcedPassage[] | undefined {
  const retrieved = codec.decode(run.records.get(RETRIEVAL_KEY))?.passages;
  const searched = searchesIn(run).flatMap((passages) => codec.decode(passages));
  return searched.length === 0 ? retrieved : distinctPassages([...(retrieved ?? []), ...searched]);
}

export const knowledgeView: RunView = {
  part: {
    records: [RETRIEVAL_KEY, searchKey(1)],
    of(run) {
      const sources = sourcesOf(run);
      return sources ? { sources } : {};
    },
  },
};

/** Recorded, so that a run which resumes goes on from the passages that it began with. */
export const retrieveKnowledge: AgentStep<KnowledgeState> = {
  name: "retrieve_knowledge",
  applies: ({ agent }) => agent.knowledge.length > 0,
  async run(state, context) {
    const past = context.sandbox?.past;
    const passages = past
      ? await passedPassages(codec.decode(past.recorded(context, RETRIEVAL_KEY))?.passages ?? [], state.guard)
      : await retrieve(state.agent.knowledge, queriesOf(state), state, context.signal);
    return { passages, note: `${passages.length} found` };
  },
};

/** Lets the model search again in its own words. */
export function knowledgeTool(knowledge: Knowledge, name: string): Tool {
  const search = tool({
    name,
    description:
      "Search the knowledge base. Use it when the passages that you were given do not answer the question, " +
      "before you conclude that something is not known.",
    inputSchema: z.object({ query: z.string().describe("Keywords, or a question that names its subject.") }),
    effect: "read",
    alwaysOffered: true,
    async execute({ query }, toolContext) {
      const { context, setting } = callerOf<KnowledgeState>(toolContext);
      const passages = await retrieve(knowledge, [query], setting, toolContext.signal);
      if (passages.length === 0) return "No passage matches. Try other words.";
      const key = searchKey(searchesIn(context.run).length + 1);
      context.add(recorded(key, codec.encode(passages, "The passages")));
      return { passages: passages.map(({ source, text }) => ({ source, text })) };
    },
  });
  return { ...search, isInternal: true, spec: { ...search.spec, isOptional: true } };
}

async function retrieve(
  knowledge: Knowledge,
  queries: readonly string[],
  { tenantId, userId, scopes, dependencies, services, guard }: KnowledgeState,
  signal: AbortSignal,
): Promise<SourcedPassage[]> {
  const lists = await Promise.all(
    knowledge.map((each) =>
      typeof each === "function"
        ? askRetriever(each, queries, { tenantId, userId, scopes, dependencies, signal })
        : searchBase(passagesOf(services.collections, each, { tenantId }), each, queries, signal),
    ),
  );
  // A prompt that is too long loses passages from the end, so each list's best come first.
  return passedPassages(interleave(lists), guard);
}

async function passedPassages(
  passages: readonly SourcedPassage[],
  guard: KnowledgeState["guard"],
): Promise<SourcedPassage[]> {
  return guard ? guard.filter(passages, "knowledge", mapPassage) : [...passages];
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
  return interleaveByPriority(lists, passageKey).slice(0, most);
}

function mapPassage(passage: SourcedPassage, change: (text: string) => string): SourcedPassage {
  const fields = Object.entries(passage).map(([name, value]) => [
    name,
    typeof value === "string" ? change(value) : value,
  ]);
  return Object.fromEntries(fields);
}
