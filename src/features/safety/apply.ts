import type { RunContext } from "../../../actors/index.ts";
import { isBudgetError, isTroupeError, TroupeError } from "../../../machines/error.ts";
import type { Policy } from "./policy.ts";
import type { PolicyPlace } from "./redaction.ts";
import { type RuleContext, ruleContextOf } from "./rule.ts";
import type { Span } from "./span.ts";
import type { Vault } from "./vault.ts";

/** Gives a subject back with each of its texts changed. */
export type Mapper<Subject> = (subject: Subject, change: (text: string) => string) => Subject;

export interface PolicyCheck {
  readonly policies: readonly Policy[];
  readonly place: PolicyPlace;
  readonly context: RunContext;
  readonly vault: Vault;
  /** For a tool's call or result. Its arguments have their real values. */
  readonly call?: RuleContext["call"];
}

/** What the policies left, or the first of them that stopped it: one that blocks, or gives feedback. */
export type PolicyVerdict<Subject> =
  { readonly passed: Subject; readonly stoppedBy?: undefined } | { readonly stoppedBy: Policy };

const PLACES: Readonly<Record<PolicyPlace, string>> = {
  input: "the input",
  steering: "a steering message",
  answer: "an answer to a pause",
  knowledge: "a passage of knowledge",
  memory: "a memory",
  call: "a tool call",
  result: "a tool's result",
  output: "the answer",
};

export function blockedBy({ name, message, action }: Policy, place: PolicyPlace): TroupeError {
  const own = action === "block" ? message : undefined;
  return new TroupeError("POLICY_BLOCKED", own ?? `Policy "${name}" blocked ${PLACES[place]}.`);
}

/** Applies policies in order to all the texts of a subject. A rule that throws makes this throw POLICY_FAILED. */
export async function applyPolicies<Subject>(
  subject: Subject,
  map: Mapper<Subject>,
  check: PolicyCheck,
): Promise<PolicyVerdict<Subject>> {
  const { policies, place, context, vault } = check;
  let passed = subject;
  for (const policy of policies) {
    if (policy.asksElsewhere) passed = map(passed, vault.maskText);
    const distinct = new Set<string>();
    map(passed, (text) => {
      distinct.add(text);
      return text;
    });
    const found = await findIn([...distinct], policy, check);
    if (found.size === 0) continue;

    const { name, action } = policy;
    const count = [...found.values()].reduce((sum, spans) => sum + spans.length, 0);
    context.add({ type: "policy.matched", policy: name, action, place, tool: check.call?.tool, count });
    if (action === "block" || action === "feedback") return { stoppedBy: policy };
    passed = map(passed, (text) => rewrite(text, found.get(text) ?? [], policy, place, vault));
  }
  return { passed: vault.isEmpty ? passed : map(passed, vault.maskText) };
}

/** A text with a policy's action done to its matches. `allow` leaves it as it is. */
export function rewrite(
  text: string,
  spans: readonly Span[],
  policy: Policy,
  place: PolicyPlace,
  vault: Vault,
): string {
  if (policy.action === "allow") return text;
  let result = "";
  let from = 0;
  for (const { start, end, label } of spans) {
    const match = text.slice(start, end);
    result += text.slice(from, start);
    from = end;
    if (policy.action !== "anonymize") result += policy.replacement;
    // Placeholders are restored on the way to the reader, so what the reader must not see gets a pseudonym.
    else if (match) result += place === "output" ? vault.pseudonym(match, label) : vault.hide(match, label);
  }
  return result + text.slice(from);
}

/** Without the matches that lie within a placeholder, whose digits may look like anything. */
export function outsidePlaceholders(text: string, spans: readonly Span[], vault: Vault): readonly Span[] {
  const taken = spans.length > 0 ? vault.placeholdersIn(text) : [];
  let next = 0;
  return spans.filter(({ start, end }) => {
    while ((taken[next]?.end ?? Number.POSITIVE_INFINITY) < end) next++;
    const isVerdictOnAll = end - start === text.length;
    return isVerdictOnAll || start < (taken[next]?.start ?? Number.POSITIVE_INFINITY);
  });
}

async function findIn(
  texts: readonly string[],
  policy: Policy,
  check: PolicyCheck,
): Promise<Map<string, readonly Span[]>> {
  const { place, context, vault, call } = check;
  const given = Object.assign(ruleContextOf(context, `rule:${policy.name}`), policy.asksElsewhere ? {} : { call });
  const found = new Map<string, readonly Span[]>();
  const keep = (text: string, all: readonly Span[]): void => {
    const spans = outsidePlaceholders(text, all, vault);
    if (spans.length > 0) found.set(text, spans);
  };
  try {
    if (policy.asksElsewhere && texts.length > 1)
      splitMatches(texts, await policy.rule.find(texts.join("\n"), given), keep);
    else for (const text of texts) keep(text, await policy.rule.find(text, given));
    return found;
  } catch (error) {
    context.throwIfStopped();
    throw failureOf(policy, place, error);
  }
}

/** Gives each of the texts that were joined by line breaks its part of the matches. */
function splitMatches(
  texts: readonly string[],
  spans: readonly Span[],
  keep: (text: string, spans: Span[]) => void,
): void {
  let offset = 0;
  for (const text of texts) {
    const within = spans.map(({ start, end, label }) => ({
      start: Math.max(start - offset, 0),
      end: Math.min(end - offset, text.length),
      label,
    }));
    keep(
      text,
      within.filter(({ start, end }) => start < end),
    );
    offset += text.length + 1;
  }
}

/** The error has neither the rule's message nor its error as a cause, since both may quote the text. */
function failureOf({ name }: Policy, place: PolicyPlace, error: unknown): TroupeError {
  if (isBudgetError(error)) return error;
  const kind = isTroupeError(error) ? error.code : error instanceof Error ? error.name : "a value";
  return new TroupeError(
    "POLICY_FAILED",
    `The rule of policy "${name}" threw (${kind}) on ${PLACES[place]}, so nothing was let through. ` +
      "Its message is withheld, since it may quote the text. Mend the rule, or what it calls.",
  );
}
