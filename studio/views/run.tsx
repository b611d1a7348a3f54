import type { JSX } from "preact";
import type { Run } from "../../actors/index.ts";
import { type RunList, runsPath } from "../api.ts";
import { dollars, duration, isActive, linkTo, tokens, when } from "../format.ts";
import { useGet, useRun, useTitle } from "../hooks.ts";
import { Empty, Facts, Panel, Problem, Status, Value } from "../parts/basics.tsx";
import { Lifecycle } from "../parts/lifecycle.tsx";
import { PendingList } from "../parts/questions.tsx";
import { RunActions } from "../parts/run-actions.tsx";
import { Said } from "../parts/said.tsx";
import { Steps } from "../parts/steps.tsx";
import { Tasks } from "../parts/tasks.tsx";
import { Timeline } from "../parts/timeline.tsx";

const FORK_CANDIDATES = 200;

export function RunPage({ id }: { id: string }): JSX.Element {
  const { data: run, error, reload } = useRun(id);
  useTitle(run ? `${run.agent} ${id}` : id);
  if (!run)
    return error ? (
      <Empty title="This run cannot be shown">
        {error.message} <a href="#/">Go to the runs</a>
      </Empty>
    ) : (
      <p class="muted">Loading…</p>
    );

  const { timing, parentId, forkOf } = run;
  return (
    <>
      <header class="page">
        <div>
          <h1>
            {run.agent} <Status status={error && isActive(run) ? "unknown" : run.status} />
          </h1>
          <p class="muted">
            <code>{run.id}</code> · started {when(run.createdAt)} from {run.source}
            {parentId && (
              <>
                {" "}
                · <a href={linkTo(parentId)}>parent run</a>
              </>
            )}
            {forkOf && (
              <>
                {" "}
                · <a href={linkTo(forkOf.id)}>forked from an earlier run</a>
              </>
            )}
          </p>
        </div>
        <RunActions run={run} onChange={reload} />
      </header>
      <Problem error={error} floating />
      <Problem error={run.error && { message: `${run.error.code}: ${run.error.message}` }} />
      <div class="columns">
        <div>
          <PendingList run={run} onAnswered={reload} />
          {run.unknownEffects.length > 0 && (
            <Panel title="These calls may or may not have happened">
              <Value value={run.unknownEffects} />
            </Panel>
          )}
          {run.tasks?.[0] && <Tasks run={run} tasks={run.tasks} />}
          <Panel title="Conversation">
            <Said run={run} onChange={reload} />
          </Panel>
          <Forks run={run} />
          {run.children && (
            <Panel title="Timeline">
              <Timeline run={run} />
            </Panel>
          )}
        </div>
        <div>
          <Panel title="Usage">
            <Facts
              facts={{
                Tokens: tokens(run),
                Cost: dollars(run.usage.costUsd),
                "Model calls": run.usage.modelCalls ?? 0,
                Model: timing.modelMs ? duration(timing.modelMs) : undefined,
                Tools: timing.toolMs ? duration(timing.toolMs) : undefined,
                Framework: duration(timing.frameworkMs),
                User: run.userId,
                Session: run.sessionId,
              }}
            />
          </Panel>
          <Panel title="Lifecycle">
            <Lifecycle status={run.status} />
          </Panel>
          <Panel title="Steps">
            <Steps steps={run.steps} />
          </Panel>
        </div>
      </div>
    </>
  );
}

/** A fork has its origin's agent and user, and is looked for among the latest such runs. */
function Forks({ run }: { run: Run }): JSX.Element | null {
  const { agent, userId, createdAt: since } = run;
  const { data } = useGet<RunList>(runsPath({ agent, userId, since, roots: true, limit: FORK_CANDIDATES }), 0);
  const forks = data?.runs.filter(({ forkOf }) => forkOf?.id === run.id) ?? [];
  if (forks.length === 0) return null;
  return (
    <Panel title="Forks">
      {forks.map(({ id, createdAt }) => (
        <p key={id}>
          <a href={linkTo(id)}>{id}</a> <span class="muted">started {when(createdAt)}</span>
        </p>
      ))}
    </Panel>
  );
}
