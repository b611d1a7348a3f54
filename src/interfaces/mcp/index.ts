export { type McpSource, mcp } from "./mcp.ts";
export type { CommonOptions, HeaderValues, HttpOptions, McpOptions, McpToolOptions, StdioOptions } from "./options.ts";
