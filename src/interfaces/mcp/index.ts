export { type McpSource, mcp } from "./mcp.ts";
export type { McpOptions, McpToolOptions } from "./options.ts";
