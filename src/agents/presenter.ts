import type { Presenter, RunParts, RunState } from "../../actors/index.ts";
import { codec } from "../base/codec.ts";
import { answersView } from "../features/answers/report.ts";
import { knowledgeView } from "../features/knowledge/retrieval.ts";
import { memoryView } from "../features/memory/memory.ts";
import { planView } from "../features/planning/intent.ts";
import { isUnderPolicies, passedSourcesKey, redaction, safetyView } from "../features/safety/redaction.ts";
import { CITES_KEY } from "../models/ask.ts";
import { distinctPassages, passageKey, type SourcedPassage } from "../models/sources.ts";
import { replyKey } from "../pipeline/conversation.ts";

/** What every feature shows of a run. It is the same in each runtime, whichever agents that has. */
export const presenter: Presenter = {
  codec,
  redaction,
  views: [
    planView,
    knowledgeView,
    { part: { records: [CITES_KEY], of: withCitations } },
    answersView,
    memoryView,
    safetyView,
  ],
};

/** Adds what the provider's own tools have found. Each comes once, though providers repeat a source whenever they cite it. */
function withCitations(run: RunState, { sources: retrieved = [] }: RunParts): RunParts {
  const found = new Map<string, SourcedPassage>();
  for (let turn = 1; run.records.has(replyKey(turn)); turn++) {
    const cited = run.records.get(replyKey(turn))?.sources;
    const shown = cited && isUnderPolicies(run) ? codec.decode(run.records.get(passedSourcesKey(turn))) : cited;
    for (const one of shown ?? []) found.set(passageKey(one), { ...one, ...found.get(passageKey(one)) });
  }
  return found.size === 0 ? {} : { sources: distinctPassages([...retrieved, ...found.values()]) };
}
