import { createAnthropic } from "@ai-sdk/anthropic";
import { tool as sdkTool, type ToolSet } from "ai";
import { agent, tool } from "troupe";
import { z } from "zod";

declare const set: ToolSet;
const refund = tool({ name: "refund", execute: () => "Paid." });
const weather = sdkTool({ inputSchema: z.object({ city: z.string() }), execute: ({ city }) => city });
const web_search = createAnthropic().tools.webSearch_20250305();
const desk = { name: "desk", model: "acme/m" };

agent({ ...desk, tools: [refund, { weather, web_search }, set, { forecast: { ...weather, effect: "read" } }] });
agent({ ...desk, tools: [{ search: { type: "provider", id: "openai.web_search", args: {} } }] });
// @ts-expect-error An AI SDK tool has no name of its own.
agent({ ...desk, tools: [weather] });
