import { isDeepStrictEqual } from "node:util";
import { type RunState, type StoreConnection, shownInput, takesTurns, WITHHELD } from "../../../../actors/index.ts";
import { messageOf, TroupeError } from "../../../../machines/error.ts";
import { codec } from "../../../base/codec.ts";
import { isUnderPolicies, PASSED_CONVERSATION_KEY, redaction } from "../../../features/safety/redaction.ts";
import { vaultOf } from "../../../features/safety/vault.ts";
import { historyOf } from "../../../features/sessions/turn.ts";
import type { Message } from "../../../models/model.ts";
import { saidIn } from "../../../pipeline/conversation.ts";
import { stepOptionsOf } from "../../../pipeline/state.ts";
import type { EarlierMessage } from "../../../runtime/executor/run-options.ts";
import { passedAnswerKey } from "../../../tools/call.ts";
import { decodeValues } from "../../../tools/changes.ts";
import { attemptIn, toText } from "../../../tools/result.ts";
import type { EvalCase, KnownAnswer, KnownCall } from "./case-run.ts";
import type { PastCall, PastQuestion } from "./past-calls.ts";
import { PastLogs } from "./past-logs.ts";
import { type PastRun, readStoredRun, toPastRun, treeOf } from "./past-run.ts";
import { steeringOf } from "./past-steering.ts";

/** A stored run as a case, with its results as stand-ins. It has only text that the run's policies have passed. */
export async function exportCase(store: StoreConnection, id: string): Promise<EvalCase> {
  const stored = await readStoredRun(store, id);
  const tree = treeOf(await toPastRun(store, stored));
  const { state } = stored;
  const obstacle = obstacleIn(state, tree);
  if (obstacle) throw new TroupeError("INVALID_OPTION", `Run "${id}" cannot become a case: ${obstacle}.`);

  const { tenantId, userId, scopes } = state.created;
  const session = takesTurns(state.created) ? (await new PastLogs(store).around(state)).session : undefined;
  const { summary, history: turns = [] } = session ? historyOf(session, state, undefined) : {};
  const history = [
    ...(summary ? [{ role: "user", content: toText(summary.summary).text } as const] : []),
    ...[...turns.flatMap(({ messages }) => messages), ...givenHistoryOf(state)].flatMap(toEarlier),
  ];
  const metadata = { ...decodeValues(session?.metadata ?? []), ...(codec.decode(state.created.metadata) as object) };
  const answers = tree
    .flatMap((run) => run.questions.map((question) => ({ question, state: run.work })))
    .sort((a, b) => (a.question.answer?.at ?? 0) - (b.question.answer?.at ?? 0))
    .flatMap(({ question, state }) => toKnownAnswer(question, state));

  // Values are put back on their way out of a run, as into its output.
  const vault = vaultOf(
    tree.map(({ state }) => state),
    session?.vault,
  );
  const masked = vault.mask({
    input: shownInput(state, codec, redaction),
    expected: codec.decode(state.output),
    ...(history.length > 0 && { history }),
    ...(Object.keys(metadata).length > 0 && { metadata }),
    calls: tree.flatMap(({ calls, work }) => calls.flatMap((call) => toKnownCall(call, work))),
    ...(!answers.every(isUsual) && { answers }),
    ...(state.steers.length > 0 && { steering: steeringOf(state) }),
  });
  return { ...masked, attachments: stepOptionsOf(state.created).attachments, tenantId, userId, scopes };
}

function obstacleIn(root: RunState, tree: readonly PastRun[]): string | undefined {
  const { standing, created } = root;
  const { attachments, only } = stepOptionsOf(created);
  if (standing.stage.name !== "SUCCEEDED") return `it is ${standing.stage.name}`;
  if (created.parent) return "it is a child, so export its root";
  if (attachments && isUnderPolicies(root)) return "its policies have not read its attachments";
  if (only) return "it is one task of a graph";
  return tree.some(({ state }) => state !== root && state.steers.length > 0)
    ? "one of its children was steered"
    : undefined;
}

function givenHistoryOf(run: RunState): readonly Message[] {
  const passed = isUnderPolicies(run)
    ? codec.decode(run.records.get(PASSED_CONVERSATION_KEY))
    : stepOptionsOf(run.created).conversation;
  return passed ?? [];
}

/** A case's history has no calls. */
function toEarlier(message: Message): EarlierMessage[] {
  const content = saidIn(message);
  return content ? [{ role: message.role as EarlierMessage["role"], content }] : [];
}

/** No policy reads a task's arguments or its result. */
function toKnownCall({ tool, args, outcome, isWithheld, isRepeat, turn }: PastCall, run: RunState): KnownCall[] {
  if (!outcome) return [];
  if (turn === 0 && isUnderPolicies(run)) return [{ tool, result: WITHHELD }];
  const call = { tool, args, ...(isRepeat && turn > 0 && { wasDone: true }) };
  if (isWithheld) return [{ ...call, result: WITHHELD }];
  const given = outcome.stored ? attemptIn(outcome.stored) : outcome;
  return [given.type === "error" ? { tool, args, error: messageOf(given.error) } : { ...call, result: given.value }];
}

function toKnownAnswer({ id, call, kind = "approval", tool, answer }: PastQuestion, run: RunState): KnownAnswer[] {
  if (!answer) return [];
  if (!isUnderPolicies(run)) return [{ kind, tool, answer: answer.value }];
  const given = answer.value as Record<string, unknown>;
  const passed = codec.decode(run.records.get(passedAnswerKey(id)));
  const result = run.calls.get(call)?.result;
  const outcome = result && attemptIn(result);
  const shown: Partial<Record<KnownAnswer["kind"], object>> = {
    approval: { approve: given.approve, ...(passed !== undefined && { args: passed }) },
    input: { values: passed },
    external: outcome?.type === "error" ? { error: outcome.error } : { result: outcome?.value },
    signal: "data" in given ? { data: WITHHELD } : {},
  };
  return [{ kind, tool, answer: shown[kind] ?? {} }];
}

/** What an evaluation answers anyway. */
function isUsual({ kind, answer }: KnownAnswer): boolean {
  return kind === "timer" || (kind === "approval" && isDeepStrictEqual(answer, { approve: true }));
}
