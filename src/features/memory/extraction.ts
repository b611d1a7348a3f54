import { z } from "zod";
import { type RecordKey, type RunContext, recorded } from "../../../actors/index.ts";
import type { Model } from "../../models/model.ts";
import { OutputFormat } from "../../pipeline/output-format.ts";
import { reportFailure, runJob } from "./jobs.ts";
import { type Candidate, fieldSchema, type MemoryKind, textSchema } from "./memory.ts";

/** One message seldom holds more, and the evaluation has to read them all. */
const MAX_PER_JOB = 10;

const NOTES = "Write each as one short sentence that stands alone, in the user's language. Most messages hold none.";
const EXCHANGE = `Read the user's message, the tools' results and the assistant's answer. ${NOTES}`;
const CONTEXT =
  '"before" is what the assistant said last: use it only to understand the message. "now" is when the message was ' +
  'sent. Turn words such as "tomorrow" or "next week" into dates, in the user\'s time zone if you can tell it.';

const INSTRUCTIONS: Readonly<Record<MemoryKind, string>> = {
  profile:
    "List the basic, lasting attributes that the user states of themselves, such as name, language, city or job. " +
    "Give each a short field name and its value as text. Reuse the profile's field names. Leave out what has not changed.",
  memory:
    "List lasting facts about the user's life, plans and tastes, and what was found out, decided or done for them " +
    "that a later conversation may need. Leave out basic attributes such as name or city, and what the assistant " +
    `only repeats from its memory. ${EXCHANGE}`,
  learning: `List lessons on how the assistant should work for this user, such as corrections and standing wishes. ${NOTES}`,
  culture: `List knowledge that would help the assistant with every user, and that says nothing of any person. ${EXCHANGE}`,
};

/**
 * Whether a kind is also found in tools' results and the answer, and so has to wait for them. Learnings are followed,
 * so only the user may be their source: a page that a tool has read must not be able to plant one.
 */
export function needsOutcome(kind: MemoryKind): boolean {
  return kind === "memory" || kind === "culture";
}

type Found = { readonly found: readonly Omit<Candidate, "kind">[] };

let formats: Readonly<Record<"fields" | "notes", OutputFormat<Found>>> | undefined;

function formatFor(kind: MemoryKind): OutputFormat<Found> {
  const listOf = (item: z.ZodType<Found["found"][number]>): OutputFormat<Found> =>
    new OutputFormat(z.object({ found: z.array(item).max(MAX_PER_JOB) }), "A memory job");
  formats ??= {
    fields: listOf(z.object({ field: fieldSchema, text: textSchema })),
    notes: listOf(z.object({ text: textSchema })),
  };
  return kind === "profile" ? formats.fields : formats.notes;
}

const keyOf = (kind: MemoryKind): RecordKey<readonly Candidate[]> => `memory:found:${kind}`;
const failureKeyOf = (kind: MemoryKind): RecordKey<true> => `memory:failed:${kind}`;

export function hasFailed(kind: MemoryKind, { run }: RunContext): boolean {
  return run.records.has(failureKeyOf(kind));
}

/** What a job has found, once it is over. */
export function foundBy(kind: MemoryKind, { run }: RunContext): readonly Candidate[] | undefined {
  return run.records.get(keyOf(kind));
}

/** Journals what the job finds. Rejects only when the run has stopped. */
export async function extract(context: RunContext, model: Model, kind: MemoryKind, material: object): Promise<void> {
  try {
    const instructions = `${INSTRUCTIONS[kind]}\n${CONTEXT}`;
    const job = { name: kind, instructions, format: formatFor(kind), isOptional: true };
    const { found } = await runJob(context, model, job, material);
    if (foundBy(kind, context)) return;
    const candidates = found.map((each) => ({ ...each, kind }));
    context.add(recorded(keyOf(kind), candidates));
  } catch (error) {
    giveUp(context, kind, error);
  }
}

/** Ends a job with nothing found, so that it is neither reported nor paid for again when the run resumes. */
export function giveUp(context: RunContext, kind: MemoryKind, cause: unknown): void {
  if (foundBy(kind, context)) return;
  reportFailure(context, kind, cause);
  context.add(recorded(failureKeyOf(kind), true));
  context.add(recorded(keyOf(kind), []));
}
