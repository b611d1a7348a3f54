import { agent, createRuntime, sqliteStore, tool } from "troupe";
import { postgresStore } from "troupe/postgres";
import { serve } from "troupe/server";
import { scriptedModel } from "troupe/testing";
import { inject, onTestFinished } from "vitest";
import { z } from "zod";
import { newSchema } from "../support/postgres-server.ts";
import { scratchStorePath } from "../support/world.ts";
import { sharedBrowser } from "./chromium.ts";

/** A user's token is their name. */
const USERS = { ann: { userId: "ann" }, boss: { userId: "boss", scopes: ["runs:approve"] } };
const authenticate = (request) => USERS[request.headers.get("authorization")?.slice("Bearer ".length)];

export function sharedStudio() {
  const open = sharedBrowser();
  async function studioWith(options) {
    const store = inject("store") === "postgres" ? postgresStore(newSchema()) : sqliteStore(scratchStorePath());
    const begin = async (address = {}) => {
      const runtime = await createRuntime({ store, logLevel: "silent", ...options });
      const server = await serve(runtime, { authenticate, ...address });
      const stop = () => server.close().then(() => runtime.close({ drainMs: 0 }));
      onTestFinished(stop);
      return { runtime, server, stop };
    };
    const { runtime, server, stop } = await begin();
    const restart = () => stop().then(() => begin({ token: server.token, port: Number(new URL(server.url).port) }));
    const openAs = async (token: string) => {
      const studio = await open(`${server.url}/#token=${token}`);
      await studio.page.getByRole("heading", { name: "Runs" }).waitFor();
      return { ...studio, go: (path: string) => studio.page.goto(`${server.url}/#/${path}`) };
    };
    return { ...(await openAs(server.token)), runtime, server, restart, openAs };
  }
  return { open, studioWith, studioOn: (...agents) => studioWith({ agents }) };
}

/** An agent that calls its one tool and then says `answer`. */
export function calling(options, args = {}, answer = "Done.") {
  const act = tool({ name: "act", inputSchema: z.looseObject({}), execute: () => "ok", ...options });
  return agent({ name: "desk", tools: [act], model: scriptedModel([{ toolCalls: [{ name: "act", args }] }, answer]) });
}

declare module "vitest" {
  interface ProvidedContext {
    store: string;
  }
}
