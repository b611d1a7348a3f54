import { z } from "zod";
import type { PendingKind, Question } from "../../actors/index.ts";
import { TroupeError } from "../../machines/error.ts";
import { describeIssues } from "../base/validate.ts";
import { changeSince } from "./approval.ts";
import type { Tool } from "./tool.ts";

export type Approval = { approve: true; args?: unknown } | { approve: false; reason?: string };

export type Answer = Approval | { values: unknown } | { result: unknown } | { error: string } | { retry: true };

/** Answers by the ids of the pending items that they are for. */
export type Answers = Readonly<Record<string, Answer>>;

const result = z.strictObject({ result: z.unknown() }).refine((answer) => "result" in answer);
const error = z.strictObject({ error: z.string() });

const FORMS: Readonly<Record<PendingKind, readonly [z.ZodType, string]>> = {
  approval: [
    z.union([
      z.strictObject({ approve: z.literal(true), args: z.unknown().optional() }),
      z.strictObject({ approve: z.literal(false), reason: z.string().optional() }),
    ]),
    "{ approve: true, args? } or { approve: false, reason? }",
  ],
  input: [z.strictObject({ values: z.record(z.string(), z.unknown()) }), "{ values }"],
  external: [z.union([result, error]), "{ result } or { error }"],
  outcome_unknown: [
    z.union([result, error, z.strictObject({ retry: z.literal(true) })]),
    "{ result }, { error } or { retry: true }",
  ],
};

/** A wrong answer is refused before it is stored, so the question stays open for a right one. */
export async function checkAnswer(
  question: Question,
  answer: unknown,
  tool: (Pick<Tool, "check" | "input"> & Partial<Pick<Tool, "spec">>) | undefined,
): Promise<void> {
  const refuse = (reason: string): TroupeError =>
    new TroupeError(
      "INVALID_ANSWER",
      `The answer to "${question.id}" (${question.kind} for "${question.tool}") ${reason}.`,
    );
  const [form, expected] = FORMS[question.kind];
  if (!form.safeParse(answer).success) throw refuse(`must be ${expected}`);

  const { approve, args, values } = answer as { approve?: boolean; args?: unknown; values?: unknown };
  const change = approve && tool?.spec && (await changeSince(question, args, { check: tool.check, spec: tool.spec }));
  if (change) {
    throw new TroupeError(
      "INVALID_ANSWER",
      `"${question.tool}" has changed since "${question.id}" was asked: ${change}. The run stays paused. ` +
        "Approve it with `args` that suit the tool now, reject it, or resume it with the old code.",
    );
  }
  const checked =
    args !== undefined ? await tool?.check(args) : values !== undefined ? await tool?.input?.check(values) : undefined;
  if (checked?.issues) throw refuse(`does not suit the tool: ${describeIssues(checked.issues)}`);
}
