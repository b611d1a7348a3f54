import type { Whose } from "../../../actors/index.ts";
import { TroupeError } from "../../../machines/error.ts";
import type { PipelineState } from "../../pipeline/state.ts";
import type { Collections } from "../../search/collections.ts";
import type { ContextState } from "../context/layers.ts";
import type { SafetyState } from "../safety/guard.ts";
import { MemoryBank } from "./bank.ts";
import type { MemoryConfig } from "./options.ts";

/** What one runtime's steps and tools need for long-term memory. */
export class MemoryService {
  readonly #collections: Collections;
  readonly #configs: ReadonlyMap<string, MemoryConfig>;

  constructor(collections: Collections, agents: readonly { name: string; memory?: MemoryConfig | undefined }[]) {
    this.#collections = collections;
    this.#configs = new Map(agents.toReversed().flatMap(({ name, memory }) => (memory ? [[name, memory]] : [])));
  }

  /** All versions of an agent share their memories. A run brings its own version's `config`. */
  bankOf(agent: string, whose: Whose, config = this.#configs.get(agent)): MemoryBank {
    if (config) return new MemoryBank(this.#collections, agent, config, whose);
    const message = `This runtime has no agent "${agent}" with long-term memory. List it in \`agents\`, with \`memory: true\`.`;
    throw new TroupeError("UNKNOWN_AGENT", message);
  }
}

export type MemoryAgent = SafetyState["agent"] & { readonly memory?: MemoryConfig | undefined };

export type MemoryState = SafetyState & ContextState & PipelineState<MemoryAgent, { readonly memory: MemoryService }>;
