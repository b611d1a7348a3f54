import type { InitializeHook, ResolveHook } from "node:module";

let agentFile: string;

export const initialize: InitializeHook<string> = (url) => {
  agentFile = url;
};

/**
 * Makes an agent file, and the user's TypeScript that it imports, ES modules whatever package.json says.
 * As CommonJS they could not use top-level await.
 */
export const resolve: ResolveHook = async (specifier, context, next) => {
  const resolved = await next(specifier, context);
  const { url } = resolved;
  const isModule = url === agentFile ? /\.[jt]sx?$/.test(url) : /\.tsx?$/.test(url) && !url.includes("/node_modules/");
  return isModule ? { ...resolved, format: "module" } : resolved;
};
