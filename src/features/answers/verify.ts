import type { Additions, RunContext } from "../../../actors/index.ts";
import { TroupeError } from "../../../machines/error.ts";
import { unfenced } from "../../pipeline/output-format.ts";
import { keyForAnswer, replaceAnswer, revise } from "../../pipeline/revise.ts";
import { checkCode } from "./checks/code.ts";
import type { AnswerIssue, CheckResult } from "./checks/issue.ts";
import { checkNumbers } from "./checks/numbers.ts";
import { checkUrls } from "./checks/urls.ts";
import { checkClaims } from "./claims.ts";
import { orWarn } from "./consult.ts";
import { edit } from "./editor.ts";
import { evidenceIn, flattenJson } from "./evidence.ts";
import type { AnswerState, CheckName, VerifyOptions, WithDefaults } from "./options.ts";
import { type Finding, report, type Verification } from "./report.ts";

const LOCAL_CHECKS = { urls: checkUrls, numbers: checkNumbers, code: checkCode };

type Options = WithDefaults<VerifyOptions>;

interface Inspection {
  readonly checks: Verification["checks"];
  readonly issues: readonly (AnswerIssue & { readonly check: CheckName })[];
}

interface Verified extends Pick<Verification, "checks" | "findings"> {
  readonly answer: string;
}

export async function verifyAnswer(state: AnswerState, context: RunContext): Promise<Additions<AnswerState>> {
  const { answers, outputFormat, parserModel } = state.agent;
  const options = answers?.verify as Options;
  const isStructured = outputFormat && !parserModel;
  const { answer, checks, findings } = await (isStructured ? verifyValue : verifyProse)(options, state, context);
  const status = statusOf(checks, findings);
  report({ verification: { status, checks, findings: findings.slice(0, options.maxFindings) } }, state, context);
  // The model that edits a structured answer streams it.
  const shown = isStructured ? answer : (state.output as string);
  return { ...replaceAnswer(answer, shown, state, context), note: `${status}, findings: ${findings.length}` };
}

async function verifyProse(options: Options, state: AnswerState, context: RunContext): Promise<Verified> {
  const draft = state.output as string;
  const { checks, issues } = await inspect(draft, "draft", options, state, context);
  const findings = findingsOf(issues, options.action === "mark" ? "marked" : "removed");
  return { answer: issues.length > 0 ? edit(draft, issues, options.action) : draft, checks, findings };
}

/** A field cannot be cut out or marked without regard to the schema, so a model edits, and its work is checked too. */
async function verifyValue(options: Options, state: AnswerState, context: RunContext): Promise<Verified> {
  const draft = state.output as string;
  const first = await inspect(flattenJson(unfenced(draft)), "draft", options, state, context);
  const findings = findingsOf(first.issues, "kept");
  const unchanged = { answer: draft, checks: first.checks, findings };
  // A draft that breaks the schema would be rewritten by `parse_output`, after the checks.
  const { fault } = (await state.agent.outputFormat?.read(draft)) ?? {};
  if (findings.length === 0 && !fault) return unchanged;

  const listed = findings.slice(0, options.maxFindings).map(({ text, reason }) => ({ text, reason }));
  const feedback = [
    fault && `It cannot be used: ${fault}.`,
    listed.length > 0 && `Correct these from the evidence, or leave them out: ${JSON.stringify(listed)}`,
    "Change nothing else.",
  ];
  const revision = {
    name: "verify",
    answer: draft,
    feedback: feedback.filter(Boolean).join("\n"),
    model: options.model,
  };
  const revised = await orWarn(context, "The editor", () =>
    revise(state, context, { ...revision, isDraft: true, isOptional: true }),
  );
  if (revised.error && fault) throw new TroupeError("INVALID_OUTPUT", revised.error.message);
  if (revised.error) return unchanged;

  const answer = revised.output as string;
  const { checks, issues } = await inspect(flattenJson(unfenced(answer)), "edited", options, state, context);
  const left = new Set(issues.map(({ text }) => text));
  const mended = first.issues.filter(({ text }) => !left.has(text));
  return { answer, checks, findings: [...findingsOf(issues, "kept"), ...findingsOf(mended, "revised")] };
}

async function inspect(
  answer: string,
  version: string,
  options: Options,
  state: AnswerState,
  context: RunContext,
): Promise<Inspection> {
  const evidence = evidenceIn(state.messages);
  const key = keyForAnswer(`claims:${version}`, state, context);
  const results = await Promise.all(
    Array.from(new Set(options.checks), async (name) => {
      const { issues: found = [], error }: CheckResult = await orWarn(
        context,
        `The check of ${name}`,
        async (): Promise<CheckResult> =>
          name === "claims"
            ? checkClaims(answer, key, state, context)
            : { issues: LOCAL_CHECKS[name](answer, evidence) },
      );
      const issues = found.map((issue) => ({ ...issue, check: name }));
      return { summary: error ? { name, error } : { name, found: issues.length }, issues };
    }),
  );
  return { checks: results.map(({ summary }) => summary), issues: results.flatMap(({ issues }) => issues) };
}

function findingsOf(issues: Inspection["issues"], action: Finding["action"]): Finding[] {
  const distinct = new Map(
    issues.map(({ check, text, reason }) => [`${check} ${text}`, { check, text, reason, action }]),
  );
  return [...distinct.values()];
}

function statusOf(checks: Verification["checks"], findings: readonly Finding[]): Verification["status"] {
  if (findings.some(({ action }) => action === "kept")) return "unsupported";
  if (checks.some(({ error }) => error)) return "incomplete";
  return findings.length > 0 ? "edited" : "passed";
}
