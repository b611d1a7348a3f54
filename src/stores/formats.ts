// Format 2 adds entries that 0.1.0 would misread, and changes none. So a migration rewrites no journal: it marks the
// store, once no runtime of 0.1.0 is at work on it. That version looks at the mark only when it opens a store.

import { FORMAT_VERSION } from "../../actors/index.ts";
import { TroupeError } from "../../machines/error.ts";

export function isKnownFormat(version: number): boolean {
  return version >= 1 && version <= FORMAT_VERSION;
}

export function stillInUse(store: string, runtimes: number): TroupeError {
  return new TroupeError(
    "STORE_FORMAT",
    `${store} has format version 1, and cannot be migrated to version ${FORMAT_VERSION} while Troupe 0.1.0 is using it ` +
      `(runtimes: ${runtimes}). Stop every process of 0.1.0, then start this one again. The store is unchanged.`,
  );
}

export function notMigrated(): TroupeError {
  return new TroupeError(
    "STORE_FORMAT",
    "The store has an older format, and a command that only reads neither changes nor migrates it. Start a worker first.",
  );
}
