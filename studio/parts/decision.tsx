import type { JSX } from "preact";
import { useRef } from "preact/hooks";
import type { Pending, Run } from "../../actors/index.ts";
import type { Decisions } from "../../src/interfaces/server/http/access.ts";
import type { Decision } from "../../src/runtime/queries/decisions.ts";
import { get, runPath } from "../api.ts";
import { isActive, linkTo, plainly, textOf, whose } from "../format.ts";
import { POLL_MS, useGet, useLoad } from "../hooks.ts";
import { Panel, Problem, Request, Time, Value } from "./basics.tsx";

/** How many of a run's latest decisions are listed, and how often they are read while it goes on. */
const MAX_LISTED = 100;
const PAST_MS = 5000;

const VERBS: Record<NonNullable<Decision["verdict"]>, string> = {
  approved: "Approved",
  edited: "Approved with changes",
  rejected: "Rejected",
  retried: "Ordered to run again",
  filled: "Filled in",
  done: "Reported as done",
  not_done: "Reported as not done",
};

type Standing = Omit<Decisions, "decisions">;

function endingOf({ status, error }: Standing): string {
  return error?.message ? plainly(error.message) : `The run ended as ${status.toLowerCase()} (${error?.code}).`;
}

function sequelOf(decision: Decision, run: Standing): [text: string, tone?: string] {
  const { verdict, outcome, result } = decision;
  const told = result === undefined ? "." : `: ${textOf(result)}`;
  if (!verdict) return run.error ? [endingOf(run), "failed"] : [""];
  if (verdict === "rejected") return [""];
  if (verdict === "done" || verdict === "not_done") return [textOf(result)];
  if (outcome === "succeeded") return [`Then it succeeded${told}`, outcome];
  if (outcome === "failed") return [`Then it failed${told}`, outcome];
  if (outcome === "unknown") return [`Then it may or may not have happened${told}`, "failed"];
  if (run.error) return [`Then the run stopped. ${endingOf(run)}`, "failed"];
  if (run.status === "PAUSED") return ["The run went on, and has paused again."];
  return [isActive(run) ? "The run is going on…" : ""];
}

interface StoryProps {
  readonly decision: Decision;
  readonly run: Standing;
  /** The run, where the page is not its own. */
  readonly from?: Run | undefined;
}

function Story({ decision, run, from }: StoryProps): JSX.Element {
  const { tool, args, verdict, by, at, reason } = decision;
  const [sequel, tone] = sequelOf(decision, run);
  const verb = verdict ? VERBS[verdict] : run.error ? "Not answered" : "No longer waiting";
  return (
    <div class={`story ${tone ?? ""}`}>
      <header>
        <h3>
          <code>{tool}</code> {verb}
          {by && ` by ${by}`}
          {reason && `: ${reason}`}
        </h3>
        <p class="byline">
          {from && whose(from) && <span>for {whose(from)}</span>}
          {at && <Time iso={at} />}
          {from && <a href={linkTo(from.id)}>open run</a>}
        </p>
      </header>
      {from && <Request run={from} />}
      {args !== undefined && textOf(args) !== "{}" && <Value value={from ? args : textOf(args)} code />}
      {sequel && <Value value={sequel} />}
    </div>
  );
}

interface Props {
  readonly run: Run;
  readonly item: Pending;
  /** This page tried to answer, and the question had been closed by then. */
  readonly wasLate?: boolean;
  readonly inInbox?: boolean;
}

/** Who decided what on a question that is no longer open, and what came of it. It takes the place of the card. */
export function Note({ run, item, wasLate, inInbox }: Props): JSX.Element {
  const decisionIn = ({ decisions }: Decisions): Decision => {
    const decision: Decision = decisions.findLast(({ id }) => id === item.id) ?? item;
    // An approver is not sent the arguments of what someone else has answered, but the card had them.
    return decision.verdict === "edited" ? decision : { args: item.args, ...decision };
  };
  const isOver = (latest: Decisions): boolean => {
    const { verdict, outcome } = decisionIn(latest);
    // One with no answer may be about to expire with its run.
    return !isActive(latest) || outcome !== undefined || (verdict !== undefined && latest.status === "PAUSED");
  };
  const { data, error } = useLoad<Decisions>(runPath(run.id, "decisions"), get, POLL_MS, isOver);
  return (
    <div class="note" role="status">
      {wasLate && <p class="problem">Your answer came too late, and was not used.</p>}
      {data ? (
        <Story decision={decisionIn(data)} run={data} from={inInbox ? run : undefined} />
      ) : (
        <p>
          <code>{item.tool}</code> is no longer waiting.
        </p>
      )}
      <Problem error={error} />
    </div>
  );
}

/** Those that were made before the page was opened. The others have a note where their card was. */
export function PastDecisions({ run }: { run: Run }): JSX.Element | null {
  const { data } = useGet<Decisions>(runPath(run.id, "decisions"), isActive(run) ? PAST_MS : 0);
  const hadCards = useRef(new Set<string>()).current;
  for (const { id } of run.parentId ? [] : run.pending) hadCards.add(id);
  const past = data?.decisions.filter(({ id, verdict }) => (verdict || data.error) && !hadCards.has(id)) ?? [];
  if (!data || past.length === 0) return null;
  return (
    <Panel title="Decisions" aside={past.length > MAX_LISTED && `The latest ${MAX_LISTED} of ${past.length}`}>
      {past.slice(-MAX_LISTED).map((decision) => (
        <Story key={decision.id} decision={decision} run={data} />
      ))}
    </Panel>
  );
}
