import { type RunContext, untilStoreWorks } from "../../../actors/index.ts";
import { TroupeError } from "../../../machines/error.ts";
import type { PipelineState } from "../../pipeline/state.ts";
import type { LocalExecutor } from "../../runtime/executor/local.ts";
import type { Collections } from "../../search/collections.ts";
import type { ContextState } from "../context/layers.ts";
import type { SafetyState } from "../safety/guard.ts";
import { MemoryBank } from "./bank.ts";
import { followUpName } from "./handover.ts";
import type { MemoryConfig } from "./options.ts";

/** What one runtime's steps and tools need for long-term memory. */
export class MemoryService {
  /** Set before any run starts: the executor is made from the programs, which are made from this. */
  local!: LocalExecutor;
  readonly #collections: Collections;
  readonly #configs: ReadonlyMap<string, MemoryConfig | undefined>;

  constructor(collections: Collections, agents: readonly { name: string; memory?: MemoryConfig | undefined }[]) {
    this.#collections = collections;
    this.#configs = new Map(agents.map(({ name, memory }) => [name, memory]));
  }

  bankOf(agent: string, userId: string | undefined): MemoryBank {
    const config = this.#configs.get(agent);
    if (config) return new MemoryBank(this.#collections, agent, config, userId);
    const message = `This runtime has no agent "${agent}" with long-term memory. List it in \`agents\`, with \`memory: true\`.`;
    throw new TroupeError("UNKNOWN_AGENT", message);
  }

  /** Resolves once the follow-up is stored. Asking again joins it. */
  async startFollowUp(id: string, context: RunContext): Promise<void> {
    const { id: follows, created } = context.run;
    const { agent, userId, priority, model } = created;
    const request = { id, agent: followUpName(agent), input: { runId: follows }, follows, userId, priority, model };
    await untilStoreWorks(context, () => {
      const { stored, settled } = this.local.start(request);
      // Whatever keeps it from being stored comes through `stored`.
      settled.catch(() => {});
      return stored();
    });
  }
}

export type MemoryAgent = SafetyState["agent"] & { readonly memory?: MemoryConfig | undefined };

export type MemoryState = SafetyState & ContextState & PipelineState<MemoryAgent, { readonly memory: MemoryService }>;
