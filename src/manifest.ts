import { createRequire } from "node:module";

/** This package's package.json. It is found by name, so it does not matter where the build puts this file. */
export const manifest: { readonly version: string; readonly description: string } = createRequire(import.meta.url)(
  "troupe/package.json",
);
