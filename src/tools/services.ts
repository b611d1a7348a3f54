import type { Settings } from "../base/settings.ts";
import type { MemoryService } from "../features/memory/service.ts";
import type { Policy } from "../features/safety/policy.ts";
import type { Collections } from "../search/collections.ts";
import { Catalog } from "./catalog.ts";
import type { HealthMonitor } from "./health.ts";
import { ResultCache } from "./result-cache.ts";
import type { Toolbox } from "./toolbox.ts";

/** What one runtime keeps about its agents' tools. Agents hold no state, so two runtimes share none of it. */
export class ToolServices {
  readonly health: HealthMonitor;
  readonly results: ResultCache;
  readonly collections: Collections;
  readonly memory: MemoryService;
  /** By agent, for children that are under an ancestor's. */
  readonly inputPolicies = new Map<string, readonly Policy[]>();
  readonly #settings: Settings;
  readonly #catalogs = new WeakMap<object, Catalog>();

  constructor(health: HealthMonitor, settings: Settings, collections: Collections, memory: MemoryService) {
    this.memory = memory;
    this.collections = collections;
    this.health = health;
    this.results = new ResultCache(settings.toolCacheBytes);
    this.#settings = settings;
  }

  catalogOf({ all }: Toolbox): Catalog {
    let catalog = this.#catalogs.get(all);
    if (!catalog) {
      catalog = new Catalog(all, this.health, this.#settings.maxWholeTools);
      this.#catalogs.set(all, catalog);
    }
    return catalog;
  }
}
