import type { Settings } from "../base/settings.ts";
import type { Collections } from "../search/collections.ts";
import { Catalog } from "./catalog.ts";
import type { HealthMonitor } from "./health.ts";
import { ResultCache } from "./result-cache.ts";
import type { Toolbox } from "./toolbox.ts";

/** What every run may use of its runtime. */
export interface Services {
  readonly tools: ToolServices;
  readonly collections: Collections;
}

/** What one runtime keeps about its agents' tools. Agents hold no state, so two runtimes share none of it. */
export class ToolServices {
  readonly health: HealthMonitor;
  readonly results: ResultCache;
  readonly #settings: Settings;
  readonly #catalogs = new WeakMap<object, Catalog>();

  constructor(health: HealthMonitor, settings: Settings) {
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
