import { z } from "zod";
import { RETRIEVAL_STEP, type SourcedPassage } from "../../actors/state/sources.ts";
import type { AgentStep } from "../pipeline/state.ts";
import { toText } from "../tools/result.ts";
import { validate } from "../validate.ts";
import { searchBase } from "./passages.ts";

const passagesSchema = z.array(
  z.object({
    source: z.string(),
    text: z.string(),
    document: z.string().optional(),
    heading: z.string().optional(),
    page: z.int().optional(),
  }),
);

function mapPassage(passage: SourcedPassage, change: (text: string) => string): SourcedPassage {
  const fields = Object.entries(passage).map(([name, value]) => [
    name,
    typeof value === "string" ? change(value) : value,
  ]);
  return Object.fromEntries(fields);
}

/** Recorded, so that a run which resumes goes on from the passages that it began with. */
export const retrieveKnowledge: AgentStep = {
  name: RETRIEVAL_STEP,
  applies: ({ agent }) => agent.knowledge.length > 0,
  async run({ agent, input, userId, scopes, dependencies, toolServices, guard }, { signal }) {
    const query = toText(input).text;
    const lists = await Promise.all(
      agent.knowledge.map(async (each): Promise<readonly SourcedPassage[]> => {
        if (typeof each !== "function") return searchBase(toolServices.collections, each, query, signal);
        const given = await each(query, { userId, scopes, dependencies, signal });
        return validate(passagesSchema, given, "STEP_FAILED", "A retriever must give a list of { source, text }");
      }),
    );
    // A prompt that is too long loses passages from the end, so each list's best come first.
    const found = lists
      .flatMap((list) => list.map((passage, rank) => ({ passage, rank })))
      .sort((a, b) => a.rank - b.rank)
      .map(({ passage }) => passage);
    const passages = guard ? await guard.sift(found, "knowledge", mapPassage) : found;
    return { passages, note: `${passages.length} found` };
  },
};
