import { type Additions, PASSED_INPUT_KEY, type RunContext } from "../../../actors/index.ts";
import { TroupeError } from "../../../machines/error.ts";
import { codec } from "../../base/codec.ts";
import type { Message } from "../../models/model.ts";
import { passPostHooks } from "../../pipeline/hooks.ts";
import { revise } from "../../pipeline/revise.ts";
import type { AgentStep, PipelineState } from "../../pipeline/state.ts";
import { blockedBy } from "./apply.ts";
import { Guard } from "./guard.ts";
import type { Policies, Policy } from "./policy.ts";
import { maskRequestsOf } from "./requests.ts";
import { mapMessages } from "./texts.ts";

const CONVERSATION_KEY = "policy:conversation";

/** Derived, because it sets up the run's guard. What passes is journaled all the same. */
export const inputPolicy: AgentStep = {
  name: "input_policy",
  derived: true,
  applies: ({ agent, session, isUnderPolicies }) =>
    isUnderPolicies || agent.policies !== undefined || Boolean(session?.state.vault.size),
  async run(state, context) {
    const { agent, options } = state;
    const guard = new Guard(context, agent.policies, options.heritage, inheritedPolicies(state));
    const { vault } = guard;
    maskRequestsOf(context.run, vault);
    // A sub-task has its parent's input, which has passed already.
    const policies = options.subTask ? [] : guard.policies.input;
    const given = options.conversation;
    const input = await guard.once(PASSED_INPUT_KEY, () => guard.pass(state.input, policies, "input"));
    const conversation =
      given &&
      (await guard.once(CONVERSATION_KEY, () =>
        guard.pass(given.map(withoutReasoning) as typeof given, policies, "input", { map: mapMessages }),
      ));
    await guard.passSteers();
    await agent.toolbox.screen(context.signal, context.log);
    const outputFormat = agent.outputFormat?.through(vault);
    return {
      guard,
      input,
      options: { ...options, conversation },
      agent: outputFormat ? { ...agent, outputFormat } : agent,
    };
  },
};

/** Policies cannot read it, and it may repeat what they remove. */
function withoutReasoning(message: Message): Message {
  return message.role === "assistant" ? { ...message, reasoning: undefined, opaque: undefined } : message;
}

function inheritedPolicies({ options, toolServices }: PipelineState): Policy[] {
  return (options.heritage?.agents ?? []).flatMap((name) => {
    const policies = toolServices.inputPolicies.get(name);
    if (policies) return policies;
    const message = `The run is under the policies of agent "${name}", which this runtime lacks. Give it that agent too.`;
    throw new TroupeError("POLICY_FAILED", message);
  });
}

export const outputPolicy: AgentStep = {
  name: "output_policy",
  always: true,
  applies: ({ agent }) => Boolean(agent.policies?.output.length),
  async run(state, context) {
    const passed = await passOutput(state, context);
    if (passed.error || passed.output === state.output) return passed;
    // The cache must not keep what was removed. If an earlier guard has worked on it too, a hit would pass that twice.
    const isFirstGuard = state.cacheKey && state.unguarded === undefined;
    return isFirstGuard
      ? { ...passed, unguarded: codec.encode(passed.output, "The run's output") }
      : { ...passed, cacheKey: undefined };
  },
};

async function passOutput(state: PipelineState, context: RunContext): Promise<Additions<PipelineState>> {
  // A step that ends the run early may have come before `input_policy`.
  const guard = state.guard ?? new Guard(context, state.agent.policies, state.options.heritage, []);
  const sentBack = new Map<Policy, number>();
  let { output } = state;
  for (let revisions = 0; ; revisions++) {
    const verdict = await guard.read(output, guard.policies.output, "output");
    const { stoppedBy: policy } = verdict;
    if (!policy) return { output: verdict.passed, note: revisions > 0 ? `revisions: ${revisions}` : undefined };

    const times = sentBack.get(policy) ?? 0;
    if (policy.action === "block" || times >= policy.maxRevisions) {
      context.resetText();
      return { error: blockedBy(policy, "output") };
    }
    sentBack.set(policy, times + 1);
    const feedback = policy.message as string;
    const revised = await revise(state, context, { name: `policy:${revisions}`, answer: output, feedback });
    if (revised.error) return revised;
    output = await passPostHooks({ ...state, output: revised.output });
  }
}

/** Policies that nothing would apply must not pass for a guard. */
export function checkPolicySteps(steps: readonly AgentStep[], policies: Policies | undefined, what: string): void {
  const needed = policies ? [inputPolicy, ...(policies.output.length > 0 ? [outputPolicy] : [])] : [];
  const lacking = needed.find((step) => !steps.includes(step));
  if (lacking)
    throw new TroupeError("INVALID_DEFINITION", `${what} has policies, so its step "${lacking.name}" must stay.`);
}
