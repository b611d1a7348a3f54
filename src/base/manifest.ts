import libraries from "./libraries.cts";

/** This package's package.json. */
export const manifest = libraries.manifest();
