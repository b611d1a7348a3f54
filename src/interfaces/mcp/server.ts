import type { Duplex } from "node:stream";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js";
import {
  CallToolRequestSchema,
  type CallToolResult,
  ErrorCode,
  ListToolsRequestSchema,
  McpError,
  type Tool,
} from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";
import type { Run, RunEvent } from "../../../actors/index.ts";
import { TroupeError } from "../../../machines/error.ts";
import { toJson } from "../../base/json.ts";
import libraries from "../../base/libraries.cts";
import { defaultLogger } from "../../base/logger.ts";
import { validate } from "../../base/validate.ts";
import type { RunOptions } from "../../runtime/executor/run-options.ts";
import type { AgentInfo } from "../../runtime/registry.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { describeFailure, descriptionOf, TEXT_INPUT } from "../../tools/delegate.ts";
import { faultInNumbers, isPlainObject } from "../../tools/schema.ts";
import { inWords, toErrorReply } from "../protocol/replies.ts";

/** What one client may call. There is no tool that answers a pause: the client's model must not approve. */
interface ServedAgents {
  readonly runtime: Runtime;
  readonly agents: readonly AgentInfo[];
  optionsFor(agent: string, input: unknown): RunOptions | Promise<RunOptions>;
  whereToAnswer(run: Run): string;
}

/** Streamable HTTP with no sessions: each request is authenticated on its own, and any process can take it. */
export async function answerOverHttp(served: ServedAgents, headers: Headers, parsedBody: unknown): Promise<Response> {
  const transport = new WebStandardStreamableHTTPServerTransport({ sessionIdGenerator: undefined });
  await serverFor(served).connect(transport);
  // The body has been read within the server's limits, so the transport needs only the headers.
  return transport.handleRequest(new Request("http://localhost/mcp", { method: "POST", headers }), { parsedBody });
}

export function serveOverStream(served: ServedAgents, stream: Duplex): Promise<void> {
  return serverFor(served).connect(new StdioServerTransport(stream, stream));
}

function serverFor(served: ServedAgents): Server {
  const server = new Server({ name: "troupe", version: libraries.manifest().version }, { capabilities: { tools: {} } });
  server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: served.agents.map(toMcpTool) }));
  server.setRequestHandler(CallToolRequestSchema, async ({ params }, { sendNotification }) => {
    const agent = served.agents.find(({ name }) => name === params.name);
    if (!agent) throw new McpError(ErrorCode.InvalidParams, `There is no tool "${params.name}". See tools/list.`);
    const progressToken = params._meta?.progressToken;
    let progress = 0;
    async function report(message: string): Promise<void> {
      if (progressToken === undefined) return;
      const params = { progressToken, progress: ++progress, message };
      // The run goes on when its client has gone.
      await sendNotification({ method: "notifications/progress", params }).catch(() => {});
    }
    return call(served, agent, params.arguments ?? {}, report).catch((cause) => {
      const { error } = toErrorReply(cause, defaultLogger(served.runtime.settings.logLevel));
      return { content: [{ type: "text", text: `${error.code}: ${error.message}` }], isError: true };
    });
  });
  return server;
}

function toMcpTool(agent: AgentInfo): Tool {
  const { $schema: _, $defs, ...input } = (agent.inputSchema ?? z.toJSONSchema(TEXT_INPUT)) as Record<string, unknown>;
  const shape = takesObject(agent) ? input : { properties: { input }, required: ["input"] };
  return { name: agent.name, description: descriptionOf(agent), inputSchema: { ...shape, $defs, type: "object" } };
}

function takesObject({ inputSchema }: AgentInfo): boolean {
  return inputSchema?.type === "object";
}

/** An agent checks its own `inputSchema`. */
function inputFor(agent: AgentInfo, args: Record<string, unknown>): unknown {
  const fault = faultInNumbers(JSON.stringify(args));
  if (fault) throw new TroupeError("INVALID_REQUEST", `The agent has not been run: ${fault}.`);
  if (takesObject(agent)) return args;
  return agent.inputSchema ? args.input : validate(TEXT_INPUT, args.input, "INVALID_REQUEST", "The argument `input`");
}

async function call(
  { runtime, optionsFor, whereToAnswer }: ServedAgents,
  agent: AgentInfo,
  args: Record<string, unknown>,
  report: (message: string) => Promise<void>,
): Promise<CallToolResult> {
  const input = inputFor(agent, args);
  const handle = await runtime.spawn(agent.name, input, { ...(await optionsFor(agent.name, input)), source: "mcp" });
  for await (const event of handle.events()) {
    const message = progressOf(event);
    if (message) await report(message);
  }
  const run = await handle.result();
  const text = run.error ? describeFailure(run) : inWords(run, whereToAnswer(run));
  const _meta = { "troupe/run": { id: run.id, status: run.status } };
  const structuredContent = structureOf(run, agent);
  return { content: [{ type: "text", text }], structuredContent, isError: run.error !== undefined, _meta };
}

/** MCP wants an object. Tools list no `outputSchema`, or clients would refuse the result of a run that has paused. */
function structureOf({ status, output }: Run, { structured }: AgentInfo): Record<string, unknown> | undefined {
  if (status !== "SUCCEEDED" || !(structured || typeof output === "object")) return undefined;
  const value: unknown = JSON.parse(toJson(output ?? null));
  return isPlainObject(value) ? value : { result: value };
}

function progressOf(event: RunEvent): string | undefined {
  const agent = event.path.at(-1);
  if (event.type === "run.status" && event.status === "RUNNING") return `${agent} is working`;
  if (event.type === "task.started") return `${agent} starts ${event.task}`;
  if (event.type === "tool.started") return `${agent} calls ${event.tool}`;
  return event.type === "tool.progress" ? (event.message ?? `${event.tool} is working`) : undefined;
}
