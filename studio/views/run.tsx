import type { JSX } from "preact";
import type { Run } from "../../actors/index.ts";
import { type ApiError, type RunList, runsPath } from "../api.ts";
import { dollars, duration, linkTo, statusOf, tokens, whose } from "../format.ts";
import { useGet, useHasModel, useOwns, useRun, useTitle } from "../hooks.ts";
import { Empty, Facts, Panel, Problem, Status, Time, Value } from "../parts/basics.tsx";
import { Bubble } from "../parts/conversation.tsx";
import { PastDecisions } from "../parts/decision.tsx";
import { Lifecycle } from "../parts/lifecycle.tsx";
import { PendingList } from "../parts/questions.tsx";
import { RunActions } from "../parts/run-actions.tsx";
import { Said } from "../parts/said.tsx";
import { Steps } from "../parts/steps.tsx";
import { Tasks } from "../parts/tasks.tsx";
import { Timeline } from "../parts/timeline.tsx";

export function RunPage({ id }: { id: string }): JSX.Element {
  const { data: run, error, reload } = useRun(id);
  useTitle(run ? `${run.agent} ${id}` : id);
  if (run) return <RunDetails run={run} error={error} reload={reload} />;
  if (!error) return <p class="muted">Loading…</p>;
  return (
    <Empty title="This run cannot be shown">
      {error.message} <a href="#/">Go to the runs</a>
    </Empty>
  );
}

function RunDetails({ run, error, reload }: { run: Run; error: ApiError | undefined; reload(): void }): JSX.Element {
  const { parentId, forkOf } = run;
  const isOwn = useOwns(run);
  // An approver is shown another's run only while it needs a person.
  const isHidden = !isOwn && error?.code === "UNKNOWN_RUN";
  const status = statusOf(run, error !== undefined);
  return (
    <>
      <header class="page">
        <div>
          <h1>
            {run.agent} {!isHidden && <Status status={status} />}
          </h1>
          <p class="byline">
            <code>{run.id}</code>
            <span>
              started <Time iso={run.createdAt} /> from {run.source}
            </span>
            {whose(run) && <span>for {whose(run)}</span>}
            {run.sessionId && <span>in session {run.sessionId}</span>}
            {parentId && <a href={linkTo(parentId)}>parent run</a>}
            {forkOf && <a href={linkTo(forkOf.id)}>forked from an earlier run</a>}
          </p>
        </div>
        <RunActions run={run} onChange={reload} />
      </header>
      <Problem error={isHidden ? undefined : error} floating />
      <Problem error={run.error && { message: `${run.error.code}: ${run.error.message}` }} />
      <div class="columns">
        <div>
          <PendingList run={isHidden ? { ...run, pending: [] } : run} onAnswered={reload} />
          {run.unknownEffects.length > 0 && (
            <Panel title="These calls may or may not have happened">
              <Value value={run.unknownEffects} />
            </Panel>
          )}
          {run.tasks?.[0] && <Tasks run={run} tasks={run.tasks} />}
          {isOwn ? (
            <Exchange run={run} onChange={reload} />
          ) : (
            <p class="muted">Only its user and the operator can read the rest of this run.</p>
          )}
          <PastDecisions run={run} />
          {run.children && (
            <Panel title="Timeline">
              <Timeline run={run} isStale={error !== undefined} />
            </Panel>
          )}
          {isOwn && <Forks run={run} />}
        </div>
        {isOwn && <Sidebar run={run} status={status} />}
      </div>
    </>
  );
}

function Exchange({ run, onChange }: { run: Run; onChange(): void }): JSX.Element {
  return useHasModel(run) ? (
    <Panel title="Conversation">
      <Said run={run} onChange={onChange} />
    </Panel>
  ) : (
    <Panel title="Input and output">
      <Bubble who="input" value={run.input} />
      {run.output !== undefined && <Bubble who="output" value={run.output} />}
    </Panel>
  );
}

function Sidebar({ run, status }: { run: Run; status: string }): JSX.Element {
  const { timing, usage } = run;
  return (
    <div>
      <Panel title="Usage">
        <Facts
          facts={{
            Tokens: tokens(run),
            Cost: dollars(usage.costUsd),
            "Model calls": usage.modelCalls ?? 0,
            "Time in models": timing.modelMs ? duration(timing.modelMs) : undefined,
            "Time in tools": timing.toolMs ? duration(timing.toolMs) : undefined,
            "Other time": duration(timing.frameworkMs),
          }}
        />
      </Panel>
      <Panel title="Lifecycle">
        <Lifecycle status={status} />
      </Panel>
      {run.steps.length > 0 && (
        <Panel title="Steps">
          <Steps steps={run.steps} />
        </Panel>
      )}
    </div>
  );
}

/** A fork has its origin's agent and user, and begins after it. That narrows the search where no index has forks. */
function Forks({ run: { id, agent, userId, createdAt } }: { run: Run }): JSX.Element | null {
  const { data } = useGet<RunList>(runsPath({ forkOf: id, agent, userId, since: createdAt }), 0);
  if (!data?.runs.length) return null;
  return (
    <Panel title="Forks">
      {data.runs.map((fork) => (
        <p key={fork.id} class="byline">
          <a href={linkTo(fork.id)}>{fork.id}</a>
          <span>
            started <Time iso={fork.createdAt} />
          </span>
        </p>
      ))}
    </Panel>
  );
}
