import { z } from "zod";
import { TroupeError } from "../../../machines/error.ts";
import { digestOf } from "../../base/digest.ts";
import * as shapes from "../../base/shapes.ts";
import { validate } from "../../base/validate.ts";
import { type Rule, type RuleChoice, ruleSchema, toRule } from "./rule.ts";

const ACTIONS = ["allow", "block", "redact", "anonymize", "feedback"] as const;
const TOOL_PARTS = ["definition", "call", "result"] as const;

/** A model that has been told twice seldom does better the third time. */
const MAX_REVISIONS = 2;

export type PolicyAction = (typeof ACTIONS)[number];
export type ToolPart = (typeof TOOL_PARTS)[number];

export interface PolicyOptions {
  /** For events and errors. Unless the rule has labels of its own, it names the placeholders too. */
  readonly name: string;
  readonly rule: RuleChoice;
  /** `"feedback"` is for output alone: it sends the answer back to the model. */
  readonly action: PolicyAction;
  /** For `block`, the error's message. For `feedback`, what the model is told. */
  readonly message?: string;
  /** For `redact`: what stands in a match's place. `"[REDACTED]"` by default. */
  readonly replacement?: string;
  /** For `feedback`: how often one answer is sent back before it is blocked. 2 by default. */
  readonly maxRevisions?: number;
  /** For a tool policy: what it reads. All three by default. */
  readonly on?: readonly ToolPart[];
}

export interface Policy extends Omit<PolicyOptions, "rule"> {
  readonly kind: "policy";
  readonly rule: Rule;
  readonly replacement: string;
  readonly maxRevisions: number;
  /** Its rule may send the text to a service, as a judge does. It is asked once about a value, with placeholders in it. */
  readonly asksElsewhere: boolean;
  /** For cache keys: it changes when the rule does, as far as that can be seen. */
  readonly version: string;
}

/** Each list is applied in order, and a policy reads what those before it have left. */
export interface PolicyLists {
  /** For the input, steering, answers to pauses, knowledge and memories. */
  readonly input?: readonly Policy[];
  readonly output?: readonly Policy[];
  /** For tools' definitions, calls and results. */
  readonly tools?: readonly Policy[];
}

/** An agent's policies, by what they read. */
export type Policies = Readonly<Record<"input" | "output" | ToolPart, readonly Policy[]>>;

const optionsSchema = z.strictObject({
  name: z.string().min(1),
  rule: ruleSchema,
  action: z.enum(ACTIONS),
  message: z.string().min(1).optional(),
  replacement: z.string().optional(),
  maxRevisions: shapes.count.optional(),
  on: z.array(z.enum(TOOL_PARTS)).min(1).optional(),
});

const list = z.array(shapes.having("asksElsewhere", "must be made by policy()")).optional();
export const policiesSchema = z.strictObject({ input: list, output: list, tools: list });

/** Defines a policy. A mistake in the definition throws INVALID_DEFINITION. */
export function policy(options: PolicyOptions): Policy {
  const what = `Policy "${options?.name}"`;
  validate(optionsSchema, options, "INVALID_DEFINITION", what);
  const { name, action, message, replacement, maxRevisions, on } = options;
  const rule = toRule(options.rule, name);
  const asksElsewhere = rule === options.rule && !rule.scan;
  const refuse = (reason: string): TroupeError => new TroupeError("INVALID_DEFINITION", `${what}: ${reason}.`);
  if (message !== undefined && action !== "block" && action !== "feedback")
    throw refuse('only "block" and "feedback" have a `message`');
  if (message === undefined && action === "feedback") throw refuse("give the feedback for the model as `message`");
  if (replacement !== undefined && action !== "redact") throw refuse('only "redact" has a `replacement`');
  if (maxRevisions !== undefined && action !== "feedback") throw refuse('only "feedback" has `maxRevisions`');
  if (on?.includes("definition") && (action !== "block" || asksElsewhere))
    throw refuse('a definition can only be read by "block", with a rule that asks no model or service');
  return Object.freeze({
    ...options,
    kind: "policy",
    rule,
    replacement: replacement ?? "[REDACTED]",
    maxRevisions: maxRevisions ?? MAX_REVISIONS,
    asksElsewhere,
    version: digestOf([rule.version ?? rule.find, replacement, message]),
  });
}

/** Nothing, for an agent that has none. */
export function policiesFor(lists: PolicyLists = {}, what: string): Policies | undefined {
  const { input = [], output = [], tools = [] } = lists;
  if (input.length + output.length + tools.length === 0) return undefined;
  const refuse = ({ name }: Policy, reason: string): TroupeError =>
    new TroupeError("INVALID_DEFINITION", `${what}: policy "${name}" ${reason}.`);
  for (const one of [...input, ...tools])
    if (one.action === "feedback") throw refuse(one, "gives feedback, so it belongs in policies.output");
  for (const one of [...input, ...output]) if (one.on) throw refuse(one, "has `on`, so it belongs in policies.tools");
  const reading = (part: ToolPart): Policy[] => tools.filter(({ on }) => on?.includes(part) ?? true);
  return {
    input: [...input],
    output: [...output],
    definition: reading("definition").filter(({ action, asksElsewhere }) => action === "block" && !asksElsewhere),
    call: reading("call"),
    result: reading("result"),
  };
}
