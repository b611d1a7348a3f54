import type { Additions, RunContext } from "../../../actors/index.ts";
import { TroupeError } from "../../../machines/error.ts";
import { filterRequests } from "../../models/ask.ts";
import type { Message } from "../../models/model.ts";
import { passPostHooks } from "../../pipeline/hooks.ts";
import { revise } from "../../pipeline/revise.ts";
import type { AgentStep } from "../../pipeline/state.ts";
import { blockedBy } from "./apply.ts";
import { Guard, type SafetyState } from "./guard.ts";
import { middlewareOf } from "./middleware.ts";
import type { Policies, Policy } from "./policy.ts";
import { PASSED_CONVERSATION_KEY, PASSED_INPUT_KEY } from "./redaction.ts";
import { requestMasker } from "./request-masker.ts";
import { mapMessages } from "./texts.ts";
import { inheritanceOf } from "./vault.ts";

/** Derived, because it sets up the run's guard. What passes is journaled all the same. */
export const inputPolicy: AgentStep<SafetyState> = {
  name: "input_policy",
  derived: true,
  applies: ({ agent, session, isUnderPolicies }) =>
    isUnderPolicies || agent.policies !== undefined || Boolean(session?.state.vault.size),
  async run(state, context) {
    const { agent, options } = state;
    const guard = new Guard(context, agent.policies, inheritanceOf(options), inheritedPolicies(state));
    const { vault } = guard;
    filterRequests(context.run, requestMasker(vault));
    // A sub-task has its parent's input, which has passed already.
    const policies = options.subTask ? [] : guard.policies.input;
    const given = options.conversation;
    const input = await guard.passOnce(PASSED_INPUT_KEY, () => guard.pass(state.input, policies, "input"));
    const conversation =
      given &&
      (await guard.passOnce(PASSED_CONVERSATION_KEY, () =>
        guard.pass(given.map(withoutReasoning) as typeof given, policies, "input", { map: mapMessages }),
      ));
    await guard.passSteers();
    await agent.toolbox.screen(context.signal, context.log);
    const outputFormat = agent.outputFormat?.through(vault);
    return {
      guard,
      middleware: { ...state.middleware, ...middlewareOf(guard) },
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

function inheritedPolicies({ options, services }: SafetyState): Policy[] {
  return (inheritanceOf(options)?.agents ?? []).flatMap((name) => {
    const policies = services.inputPolicies.get(name);
    if (policies) return policies;
    const message = `The run is under the policies of agent "${name}", which this runtime lacks. Give it that agent too.`;
    throw new TroupeError("POLICY_FAILED", message);
  });
}

export const outputPolicy: AgentStep<SafetyState> = {
  name: "output_policy",
  always: true,
  applies: ({ agent }) => Boolean(agent.policies?.output.length),
  run: passOutput,
};

async function passOutput(state: SafetyState, context: RunContext): Promise<Additions<{ output: unknown }>> {
  // A step that ends the run early may have come before `input_policy`.
  const guard = state.guard ?? new Guard(context, state.agent.policies, inheritanceOf(state.options), []);
  const sentBack = new Map<Policy, number>();
  let { output } = state;
  for (let revisions = 0; ; revisions++) {
    const verdict = await guard.check(output, guard.policies.output, "output");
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
export function checkPolicySteps(steps: readonly unknown[], policies: Policies | undefined, what: string): void {
  const needed = policies ? [inputPolicy, ...(policies.output.length > 0 ? [outputPolicy] : [])] : [];
  const lacking = needed.find((step) => !steps.includes(step));
  if (lacking)
    throw new TroupeError("INVALID_DEFINITION", `${what} has policies, so its step "${lacking.name}" must stay.`);
}
