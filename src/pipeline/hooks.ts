// The steps that call an agent's own functions: its dependencies' factories, and its hooks.

import { messageOf, TroupeError } from "../../machines/error.ts";
import type { Message } from "../models/model.ts";
import { toText } from "../tools/result.ts";
import {
  type AgentStep,
  type Dependencies,
  type Hook,
  type InitialState,
  infoOf,
  type PipelineState,
} from "./state.ts";

type DependentState = InitialState<{ readonly dependencies?: Dependencies }>;

/** Connections and secrets cannot be stored, so they are made again whenever the run resumes. */
export const resolveDependencies = {
  name: "resolve_dependencies",
  derived: true,
  applies: ({ agent }: DependentState): boolean => agent.dependencies !== undefined,
  async run(state: DependentState): Promise<Pick<DependentState, "dependencies">> {
    const resolve = async ([name, given]: [string, unknown]): Promise<[string, unknown]> => {
      try {
        return [name, typeof given === "function" ? await given(infoOf(state)) : given];
      } catch (cause) {
        throw new TroupeError("DEPENDENCY_FAILED", `The dependency "${name}" could not be made: ${messageOf(cause)}`, {
          cause,
        });
      }
    };
    return {
      dependencies: Object.fromEntries(await Promise.all(Object.entries(state.agent.dependencies ?? {}).map(resolve))),
    };
  },
};

export const preHooks: AgentStep = {
  name: "pre_hooks",
  applies: ({ agent }) => agent.hooks?.pre !== undefined,
  async run(state) {
    const input = await passThrough(state.agent.hooks?.pre, "pre", state.input, state);
    const { options } = state;
    // Hooks for a structured input would not know what to do with text.
    if (options.inputFollows && typeof state.input === "string")
      return { input, options: { ...options, conversation: await passHistory(state) } };
    // The input is in the journal already.
    return input === state.input && typeof input === "string" ? undefined : { input };
  },
};

/** The caller keeps the history, so it could put there what the hooks would refuse as an input. */
async function passHistory(state: PipelineState): Promise<Message[]> {
  const pass = async (text: string): Promise<string> =>
    toText(await passThrough(state.agent.hooks?.pre, "pre", text, state)).text;
  const passed: Message[] = [];
  for (const message of state.options.conversation ?? []) {
    if (message.role !== "user") passed.push(message);
    else if (typeof message.content === "string") passed.push({ role: "user", content: await pass(message.content) });
    else {
      const parts = message.content.map(async (part) =>
        part.type === "text" ? { ...part, text: await pass(part.text) } : part,
      );
      passed.push({ role: "user", content: await Promise.all(parts) });
    }
  }
  return passed;
}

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
