import { isDeepStrictEqual } from "node:util";
import type {
  Changes,
  Contribution,
  Encoded,
  RunState,
  SessionLog,
  SessionState,
  Turn,
} from "../../../actors/index.ts";
import { codec } from "../../base/codec.ts";
import type { Message } from "../../models/model.ts";
import { hasFiles } from "../../models/result-files.ts";
import type { PipelineState } from "../../pipeline/state.ts";
import { changesOf, encodeValues, isInSession } from "../../tools/changes.ts";
import { isUnderPolicies } from "../safety/redaction.ts";
import { vaultEntriesOf } from "../safety/vault.ts";
import { SHOWN_KEY, transcriptOf } from "./transcript.ts";

/** An earlier turn, ready for a prompt. It is the same object each time, so what is worked out from it can be cached. */
export interface HistoryTurn extends Omit<Turn, "messages" | "calls"> {
  /** Every call among them has its result. There are none if the input never got past the guards. */
  readonly messages: readonly Message[];
}

/** Messages are JSON already, but for those with attachments. */
type StoredMessage = Message | { readonly encoded: Encoded };

const decoded = new WeakMap<Turn, HistoryTurn>();

export function decodeTurn(turn: Turn): HistoryTurn {
  let known = decoded.get(turn);
  if (!known) {
    const { calls: _, messages, ...facts } = turn;
    const decode = (stored: StoredMessage): Message =>
      "encoded" in stored ? (codec.decode(stored.encoded) as Message) : stored;
    known = { ...facts, messages: (messages as StoredMessage[]).map(decode) };
    decoded.set(turn, known);
  }
  return known;
}

/** What a settled run adds to its session, beyond its `earlier` turn if it has paused before. */
export function contributionOf(run: RunState, earlier: Turn | undefined): Contribution {
  const messages = transcriptOf(run).map(toStored);
  const differs = messages.findIndex((message, index) => !isDeepStrictEqual(message, earlier?.messages[index]));
  const keep = differs < 0 ? messages.length : differs;

  const calls = new Set<string>();
  const [state = [], metadata = []] = (["state", "metadata"] as const).map((namespace): Changes => {
    const fresh = changesOf(run, namespace).filter(({ call }) => !isInSession(call, run, earlier?.calls));
    for (const { call } of fresh) calls.add(call);
    return fresh.map(({ change }) => change);
  });
  const isFirst = !earlier && !run.created.forkOf && messages.length > 0;
  const given = isFirst ? encodeValues((codec.decode(run.created.metadata) ?? {}) as Record<string, unknown>) : [];
  return {
    agent: run.created.agent,
    status: run.standing.stage.name,
    at: run.updatedAt,
    keep,
    messages: messages.slice(keep),
    shown: run.records.get(SHOWN_KEY),
    state: unlessEmpty(state),
    metadata: unlessEmpty([...given, ...metadata]),
    calls: unlessEmpty([...calls]),
    vault: isUnderPolicies(run) ? unlessEmpty(vaultEntriesOf(run)) : undefined,
  };
}

/** Through JSON, so that it compares equal to itself once read back. */
function toStored(message: Message): StoredMessage {
  return typeof message.content === "string" && !hasFiles(message)
    ? JSON.parse(JSON.stringify(message))
    : { encoded: codec.encode(message, "The input") };
}

function unlessEmpty<Item>(items: readonly Item[]): readonly Item[] | undefined {
  return items.length > 0 ? items : undefined;
}

export interface TurnState extends PipelineState<{ readonly maxHistoryTurns?: number }> {
  /** The run is a turn of a session. A child of one is not. */
  readonly takesTurns: boolean;
  /** The session's log, once it is open. */
  readonly session: SessionLog | undefined;
  /** Stands for the turns before `history`. */
  readonly summary: SessionState["summary"];
  /** The session's turns after its summary, oldest first, without this run's own. */
  readonly history: readonly HistoryTurn[];
}

/** Reads from the end, so that the cost does not grow with the session. With `maxTurns`, no summary is used. */
export function historyOf(
  session: SessionState,
  run: RunState,
  maxTurns: number | undefined,
): Pick<TurnState, "summary" | "history"> {
  const summary = maxTurns === undefined ? session.summary : undefined;
  const history: HistoryTurn[] = [];
  for (let number = session.turns.length - 1; number >= (summary?.before ?? 0); number--) {
    if (history.length === maxTurns) break;
    const turn = session.turns[number];
    // A fork replaces its origin's turn.
    if (turn?.messages.length && turn.run !== run.id && turn.run !== run.created.forkOf?.id)
      history.push(decodeTurn(turn));
  }
  return { summary, history: history.reverse() };
}

/** False once something has been erased from the session since the turn was read. */
export function isStillIn(session: SessionState, turn: HistoryTurn): boolean {
  const stored = session.turns[turn.number];
  return stored !== undefined && decodeTurn(stored) === turn;
}
