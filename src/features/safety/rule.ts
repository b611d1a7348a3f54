import { z } from "zod";
import type { RunContext } from "../../../actors/index.ts";
import { errorFrom, TroupeError } from "../../../machines/error.ts";
import { digestOf } from "../../base/digest.ts";
import { placesOf } from "../../base/text.ts";
import type { Message, Model } from "../../models/model.ts";
import { askForValue, MAX_REPAIRS } from "../../pipeline/ask-for-value.ts";
import type { OutputFormat } from "../../pipeline/output-format.ts";
import { takesNothing } from "./automaton.ts";
import { patternRule } from "./pattern.ts";
import { merged, type Scanner, type Span } from "./span.ts";

export interface RuleQuestion<Value> {
  readonly model: Model;
  readonly messages: readonly Message[];
  readonly format: OutputFormat<Value>;
}

export interface RuleContext {
  /** Aborts when the run is stopped. */
  readonly signal: AbortSignal;
  /** For a tool policy: the call that the text is from, or is the result of, with the real values in its arguments. */
  readonly call?: { readonly tool: string; readonly args: unknown } | undefined;
  /** Asks a model for a value. The reply is journaled, and counts towards the run's usage and budget. */
  ask<Value>(question: RuleQuestion<Value>): Promise<Value>;
}

/** Finds what a policy acts on. It may be asked about the same text more than once. */
export interface Rule {
  /** For cache keys: it changes when what the rule finds does. Without one, the source of `find` counts. */
  readonly version?: string;
  /** The matches, in order and without overlaps. A verdict on the whole text is a span over all of it. */
  find(text: string, context: RuleContext): readonly Span[] | Promise<readonly Span[]>;
  /** Finds the same matches in a text that arrives in pieces. A rule that needs the whole text has none. */
  scan?(): Scanner;
}

/** `true` for the whole text, `false` for none of it, the strings to find in it, or where they are. */
export type RuleMatches = boolean | readonly (string | (Omit<Span, "label"> & { readonly label?: string }))[];

export type RuleFunction = (text: string, context: RuleContext) => RuleMatches | Promise<RuleMatches>;

/** Each way to give a rule. */
export type RuleChoice = RegExp | RuleFunction | Rule;

export const ruleSchema = z
  .custom<RuleChoice>(
    (rule) => rule instanceof RegExp || typeof rule === "function" || typeof (rule as Rule)?.find === "function",
    "must be a RegExp, a function or a built-in rule such as rules.email()",
  )
  .refine(
    (rule) => !(rule instanceof RegExp && takesNothing(rule)),
    "matches no characters, so it would find nothing. Add what it should cover, such as .+ after its lookaheads",
  );

/** `label` is for the matches that bring none of their own. */
export function toRule(rule: RuleChoice, label: string): Rule {
  if (rule instanceof RegExp) return patternRule(rule, label);
  if (typeof rule !== "function") return rule;
  return {
    version: String(rule),
    find(text, context) {
      const found = rule(text, context);
      const read = (finding: RuleMatches): Span[] => toSpans(finding, text, label);
      return typeof (found as Promise<RuleMatches>)?.then === "function"
        ? Promise.resolve(found).then(read)
        : read(found as RuleMatches);
    },
  };
}

/** What a rule may do within a run. Replies are journaled under `key` and a digest of the question. */
export function ruleContextOf(context: RunContext, key: string): RuleContext {
  return {
    get signal() {
      return context.signal;
    },
    async ask(question) {
      const asked = await askForValue(context, {
        ...question,
        key: `${key}:${digestOf([question.model.id, question.messages])}`,
        maxRepairs: MAX_REPAIRS,
        // The fault may quote the reply, and the reply the text.
        giveUp: () => ({ code: "INVALID_OUTPUT", message: `Model "${question.model.id}" gave no usable verdict.` }),
      });
      if (asked.error) throw errorFrom(asked.error);
      return asked.value;
    },
  };
}

function toSpans(finding: RuleMatches, text: string, label: string): Span[] {
  if (typeof finding === "boolean") return finding ? [{ start: 0, end: text.length, label }] : [];
  if (!Array.isArray(finding))
    throw unusable(`gave ${finding === null ? "null" : `a value of type ${typeof finding}`}`);
  const spans = [...new Set<Exclude<RuleMatches, boolean>[number]>(finding)].flatMap((item): Span[] => {
    if (typeof item === "string") return occurrences(item, text, label);
    const { start, end, label: own = label } = item ?? {};
    const isWithin =
      Number.isInteger(start) && Number.isInteger(end) && start >= 0 && start <= end && end <= text.length;
    if (!isWithin || typeof own !== "string") throw unusable("gave an item that is not a span of the text");
    return start < end ? [{ start, end, label: own }] : [];
  });
  return merged(spans);
}

function occurrences(part: string, text: string, label: string): Span[] {
  if (part === "") return [];
  const spans = placesOf(part, text).map((start) => ({ start, end: start + part.length, label }));
  // The rule found something, and nothing would be removed.
  if (spans.length === 0) throw unusable("gave a string that is not in the text");
  return spans;
}

/** Never quotes the value, which may be just what the policy is there to remove. */
function unusable(what: string): TroupeError {
  return new TroupeError(
    "INVALID_DEFINITION",
    `The rule ${what}. Return true or false, or a list of strings from the text or of { start, end } spans.`,
  );
}
