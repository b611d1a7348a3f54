import { z } from "zod";
import type { RunContext } from "../../../actors/run/run-context.ts";
import type { Model } from "../../models/model.ts";
import { OutputFormat } from "../../pipeline/output-format.ts";
import { ask, reportFailure } from "./ask.ts";
import { type Candidate, fieldSchema, type MemoryKind, textSchema } from "./memory.ts";

/** One message seldom holds more, and the evaluation has to read them all. */
const MAX_PER_JOB = 10;

const NOTES = "Write each as one short sentence that stands alone, in the user's language. Most messages hold none.";

const INSTRUCTIONS: Readonly<Record<MemoryKind, string>> = {
  profile:
    "List the basic, lasting attributes that the user states of themselves, such as name, language, city or job. " +
    "Give each a short field name and its value as text. Reuse the profile's field names. Leave out what has not changed.",
  memory: `List lasting facts about the user's life, plans and tastes, other than basic attributes such as name or city. ${NOTES}`,
  learning: `List lessons on how the assistant should work for this user, such as corrections and standing wishes. ${NOTES}`,
  culture: `List knowledge that would help the assistant with every user, and that says nothing of any person. ${NOTES}`,
};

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

const keyOf = (kind: MemoryKind): string => `memory:found:${kind}`;

/** What a job has found, once it is over. */
export function foundBy(kind: MemoryKind, { run }: RunContext): readonly Candidate[] | undefined {
  return run.records.get(keyOf(kind)) as readonly Candidate[] | undefined;
}

/** Journals what the job finds. Rejects only when the run has stopped. */
export async function extract(context: RunContext, model: Model, kind: MemoryKind, material: object): Promise<void> {
  try {
    const job = { name: kind, instructions: INSTRUCTIONS[kind], format: formatFor(kind), isOptional: true };
    const { found } = await ask(context, model, job, material);
    if (foundBy(kind, context)) return;
    context.add({ type: "recorded", key: keyOf(kind), value: found.map((each) => ({ ...each, kind })) });
  } catch (error) {
    giveUp(context, kind, error);
  }
}

/** Ends a job with nothing found, so that it is neither reported nor paid for again when the run resumes. */
export function giveUp(context: RunContext, kind: MemoryKind, cause: unknown): void {
  if (foundBy(kind, context)) return;
  reportFailure(context, kind, cause);
  context.add({ type: "recorded", key: keyOf(kind), value: [] });
}
