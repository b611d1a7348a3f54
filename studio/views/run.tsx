import type { JSX } from "preact";
import type { Run } from "../../actors/index.ts";
import type { Message } from "../../src/models/model.ts";
import { cost, duration, linkTo, tokens, when } from "../format.ts";
import { useLiveText, usePartOf, useRun } from "../hooks.ts";
import { Empty, Facts, Panel, Problem, Status, Value } from "../parts/basics.tsx";
import { Children } from "../parts/children.tsx";
import { Bubble, Conversation } from "../parts/conversation.tsx";
import { Lifecycle } from "../parts/lifecycle.tsx";
import { PendingList } from "../parts/pending.tsx";
import { RunActions } from "../parts/run-actions.tsx";
import { Steps } from "../parts/steps.tsx";
import { Tasks } from "../parts/tasks.tsx";

export function RunPage({ id }: { id: string }): JSX.Element {
  const { data: run, error, reload } = useRun(id);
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
            {run.agent} <Status status={run.status} />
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
      <Problem error={error ?? (run.error && { message: `${run.error.code}: ${run.error.message}` })} />
      <div class="columns">
        <div>
          <PendingList run={run} onAnswered={reload} />
          {run.unknownEffects.length > 0 && (
            <Panel title="These calls may or may not have happened">
              <Value value={run.unknownEffects} />
            </Panel>
          )}
          {run.tasks?.[0] && <Tasks run={run} tasks={run.tasks} />}
          <Said run={run} onChange={reload} />
          {run.children && (
            <Panel title="Sub-agents">
              <Children run={run} />
            </Panel>
          )}
        </div>
        <div>
          <Panel title="Usage">
            <Facts
              facts={{
                Tokens: tokens(run),
                Cost: cost(run),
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

/** A graph, or a run that ended before its prompt was built, has no messages. */
function Said({ run, onChange }: { run: Run; onChange(): void }): JSX.Element {
  const { data: { messages = [] } = {}, error } = usePartOf<{ messages: Message[] }>(run, "messages");
  const liveText = useLiveText(run.status === "RUNNING" ? run.id : undefined, onChange);
  const isOutputSaid = run.output === undefined || run.output === messages.at(-1)?.content;
  return (
    <Panel title="Conversation">
      {error?.code !== "UNREACHABLE" && <Problem error={error} />}
      {messages.length === 0 && <Bubble who="user" value={run.input} />}
      <Conversation messages={messages} liveText={liveText} />
      {!isOutputSaid && <Bubble who="output" value={run.output} />}
    </Panel>
  );
}
