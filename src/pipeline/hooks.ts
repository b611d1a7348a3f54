import { messageOf, TroupeError } from "../../machines/error.ts";
import { type AgentStep, type Hook, infoOf, type PipelineState } from "./state.ts";

export const preHooks: AgentStep = {
  name: "pre_hooks",
  applies: ({ agent }) => agent.hooks?.pre !== undefined,
  async run(state) {
    const input = await passThrough(state.agent.hooks?.pre, "pre", state.input, state);
    // The input is in the journal already.
    return input === state.input && typeof input === "string" ? undefined : { input };
  },
};

/** An agent with post hooks streams nothing until they have passed the whole answer. */
export const postHooks: AgentStep = {
  name: "post_hooks",
  always: true,
  applies: ({ agent }) => agent.hooks?.post !== undefined,
  run: async (state) => ({ output: await passPostHooks(state) }),
};

export function passPostHooks(state: PipelineState): Promise<unknown> {
  return passThrough(state.agent.hooks?.post, "post", state.output, state);
}

async function passThrough(
  hooks: readonly Hook<unknown>[] = [],
  kind: string,
  first: unknown,
  state: PipelineState,
): Promise<unknown> {
  let value = first;
  for (const [index, hook] of hooks.entries()) {
    try {
      value = (await hook(value, infoOf(state))) ?? value;
    } catch (cause) {
      const name = hook.name ? `"${hook.name}"` : index + 1;
      throw new TroupeError("HOOK_FAILED", `The ${kind} hook ${name} threw: ${messageOf(cause)}`, { cause });
    }
  }
  return value;
}
