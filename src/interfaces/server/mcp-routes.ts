import { z } from "zod";
import { type Route, route } from "./http/route.ts";
import { whereToAnswer } from "./openai/replies.ts";

export const MCP_ROUTES: readonly Route[] = [
  route("POST /mcp", "Serves the agents as MCP tools, over Streamable HTTP.", z.unknown(), async (call) => {
    const { access, headers, input } = call;
    const { answerOverHttp } = await import("../mcp/server.ts");
    const offer = {
      runtime: access.runtime,
      agents: access.agents(),
      optionsFor: (agent: string, given: unknown) => access.allowStart(agent, given, {}),
      whereToAnswer,
    };
    return answerOverHttp(offer, headers, input);
  }),
  route(
    "GET /mcp",
    "Tells an MCP client, with 405, that the server sends nothing unasked.",
    z.looseObject({}),
    () => new Response(null, { status: 405, headers: { allow: "POST" } }),
  ),
];
