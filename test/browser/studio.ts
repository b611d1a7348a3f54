import { agent, createRuntime, memoryStore, tool } from "troupe";
import { serve } from "troupe/server";
import { scriptedModel } from "troupe/testing";
import { onTestFinished } from "vitest";
import { z } from "zod";
import { sharedBrowser } from "./chromium.ts";

export function sharedStudio() {
  const open = sharedBrowser();
  async function studioOn(...agents) {
    const runtime = await createRuntime({ agents, store: memoryStore() });
    const server = await serve(runtime);
    onTestFinished(() => server.close().then(() => runtime.close({ drainMs: 0 })));
    const studio = await open(`${server.url}/#token=${server.token}`);
    await studio.page.getByRole("navigation", { name: "Pages" }).waitFor();
    return { ...studio, runtime, server, go: (path: string) => studio.page.goto(`${server.url}/#/${path}`) };
  }
  return { open, studioOn };
}

/** An agent that calls its one tool and then says `answer`. */
export function calling(options, args = {}, answer = "Done.") {
  const act = tool({ name: "act", inputSchema: z.looseObject({}), execute: () => "ok", ...options });
  return agent({ name: "desk", tools: [act], model: scriptedModel([{ toolCalls: [{ name: "act", args }] }, answer]) });
}
