import { messageOf } from "../../../machines/error.ts";
import type { ToolSource } from "../../tools/toolbox.ts";
import { Catalogue } from "./catalogue.ts";
import { McpConnection } from "./connection.ts";
import { type McpOptions, resolveOptions } from "./options.ts";
import { prefixOf, toTool } from "./translate.ts";

export interface McpSource extends ToolSource {
  /** Ends the connection, and the server's processes if it started them. Calls then fail until a new runtime uses it. */
  close(): Promise<void>;
}

/**
 * Connects to an MCP server, and gives its tools, to list among an agent's. Throws MCP_UNAVAILABLE if the server cannot
 * be reached, and INVALID_DEFINITION for a bad option, such as one that names a tool which the server lacks.
 */
export async function mcp(options: McpOptions): Promise<McpSource> {
  const config = resolveOptions(options);
  const catalogue: Catalogue = new Catalogue(config, (listed) => toTool(listed, config, connection));
  const connection = new McpConnection(config, (listed) => catalogue.update(listed));
  await connection.open();

  const holders = new Set<object>();
  return {
    kind: "tool-source",
    prefix: prefixOf(config),
    get tools() {
      return catalogue.tools;
    },
    hold() {
      const holder = {};
      holders.add(holder);
      connection.open().catch((error) => connection.closed || config.warn(messageOf(error)));
      return async () => {
        if (holders.delete(holder) && holders.size === 0) await connection.close();
      };
    },
    close: () => connection.close(),
  };
}
