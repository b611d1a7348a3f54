import { type Additions, type RecordKey, type RunContext, recorded } from "../../../actors/index.ts";
import type { Message } from "../../models/model.ts";
import { askForValue, MAX_REPAIRS } from "../../pipeline/ask-for-value.ts";
import { queriesOf, replyKey } from "../../pipeline/conversation.ts";
import { modelFor } from "../../pipeline/select.ts";
import { type AgentStep, askerOf } from "../../pipeline/state.ts";
import { instructionsOf, requestOf } from "../context/steps.ts";
import { passedSteers } from "../safety/passed.ts";
import { faultInPlan, INTENT_KEY, type Intent, intentFormat } from "./intent.ts";
import type { Planner, PlanState } from "./options.ts";
import { Roster } from "./roster.ts";

/** The record of how many steering messages the plan takes into account. */
export const PLANNED_STEERS_KEY: RecordKey<number> = "intent:steers";

/** Turns the input into an intent. It keeps its own record, which callers read as `run.intent`. */
export const parseIntent: AgentStep<PlanState> = {
  name: "parse_intent",
  derived: true,
  applies: ({ agent }) => agent.planner !== undefined,
  run(state, context) {
    const intent = context.run.records.get(INTENT_KEY);
    if (intent) return additionsFor(intent);
    // It began under code that did not plan, and a plan would do its work again.
    if (context.run.records.has(replyKey(1))) return { note: "begun without a plan" };
    return plan(state.agent.planner as Planner, state, context);
  },
};

async function plan(planner: Planner, state: PlanState, context: RunContext): Promise<Additions<PlanState>> {
  const { agent, scopes, services } = state;
  const { maxTasks, maxTools, maxRepairs = MAX_REPAIRS } = planner;
  const catalog = services.tools.catalogOf(agent.toolbox);
  await catalog.preparing;
  const roster = new Roster(catalog, scopes);
  const model = modelFor(planner.model, state);
  const format = intentFormat();
  const instructions = await instructionsOf(state);
  await state.guard?.passSteers();
  const steers = [...passedSteers(context.run)];
  const texts = [...queriesOf(state), ...steers];
  const system = [
    rulesFor(maxTasks),
    instructions && `The agent's instructions:\n${instructions}`,
    `Agents:\n${roster.describe("agent", texts, maxTools)}`,
    `Tools:\n${roster.describe("tool", texts, maxTools)}`,
  ];

  const asked = await askForValue(context, {
    // A reply that a crash left behind does not hold once there is more steering.
    key: `plan:${steers.length}`,
    model,
    messages: [
      { role: "system", content: format.promptFor(model, system.filter(Boolean).join("\n\n")) },
      ...requestOf(state),
      ...steers.map((content): Message => ({ role: "user", content })),
    ],
    format,
    maxRepairs,
    ask: askerOf(state, model),
    faultOf: (intent) => faultInPlan(intent, roster, maxTasks),
    giveUp: (fault) => ({
      code: "INVALID_PLAN",
      message:
        `After ${maxRepairs} repairs, the plan of agent "${agent.name}" cannot be used: ${fault}. ` +
        "No sub-task has run. Raise the limits in `plan`, or plan with another model.",
    }),
  });
  if (asked.error) return asked;
  if (steers.length > 0) context.add(recorded(PLANNED_STEERS_KEY, steers.length));
  context.add(recorded(INTENT_KEY, asked.value));
  return additionsFor(asked.value);
}

function additionsFor({ goal, tasks }: Intent): Additions<PlanState> {
  return { intent: goal, note: `sub-tasks: ${tasks.length}` };
}

function rulesFor(maxTasks: number): string {
  return `You plan an agent's work on the user's request. Do not answer the request.
State its goal in one sentence, and split it into at most ${maxTasks} tasks.
- Give no tasks if the request is simple, or needs something that is not listed below. The agent then works on it directly, and can search for more tools.
- A task has either one "agent" or the "tools" that it needs. With neither, it only thinks and writes.
- Whoever does a task does not see the request, so put every fact that it needs in its "instructions".
- Give each action to exactly one task, and leave none out: once the tasks have ended, nothing more can be changed.
- Add no task for the final answer, which the agent writes from the results.
- "weight" is from 1 to 10. Heavier tasks start first.
- "dependencies" name other tasks. MUST_BEFORE: that task must succeed before this one starts, and this one gets its result. WAIT_ANY: this one starts with the result of the first such task to succeed, and the rest are stopped; they run side by side, so use it only for tasks that change nothing. CAN_PARALLEL: neither waits, as with no dependency.`;
}
