import { TroupeError } from "../../../../machines/error.ts";
import type { Runnable } from "../../../base/runnable.ts";
import { type Server, serve } from "../../server/serve.ts";
import { loadAgents } from "../project/agent-file.ts";
import { checkModel, type StoreFlags, withRuntime } from "../project/open.ts";
import { EXIT, noteStopping, stopSignal } from "../terminal/exit.ts";
import { note, oneLine, print, toJson } from "../terminal/output.ts";
import { startInspector } from "./inspector.ts";

export async function serveCommand(file: string, flags: ServerFlags): Promise<number> {
  const agents = await loadAgents(file);
  const names = agents.map(({ name }) => name);
  return serveUntilStopped(agents, { ...flags, file }, (server) => {
    // A token that the user chose is theirs to keep out of logs.
    const token = givenToken(flags) === undefined ? server.token : undefined;
    if (flags.json) return print(toJson({ url: server.url, token, agents: names }));
    print(`Serving ${oneLine(names.join(", "))} at ${server.url}${token ? `\nToken: ${token}` : ""}`);
  });
}

export async function devCommand(
  file: string,
  { inspect, ...flags }: ServerFlags & { inspect?: boolean },
): Promise<number> {
  const agents = await loadAgents(file);
  const inspector = inspect ? await startInspector() : undefined;
  try {
    return await serveUntilStopped(agents, { ...flags, file, inspector: inspector?.inspect }, (server) => {
      announceStudio(server, flags);
      if (!inspector) return;
      note(`Inspector: ${inspector.url}`);
      note(
        "That page is hosted by Stately. Once you open it, it is given names, ids and states, but no content.",
        "dim",
      );
    });
  } finally {
    inspector?.close();
  }
}

interface ServerFlags extends StoreFlags {
  readonly port?: string;
  readonly host?: string;
  readonly token?: string;
  readonly allowHost?: readonly string[];
  readonly allowOrigin?: readonly string[];
}

/** Serves the agents until a signal comes, and gives the exit code. `announce` tells the user where they are served. */
async function serveUntilStopped(
  agents: readonly Runnable[],
  flags: ServerFlags,
  announce: (server: Server) => void,
): Promise<number> {
  const options = {
    port: portOf(flags),
    host: flags.host,
    token: givenToken(flags),
    allowedHosts: flags.allowHost,
    allowedOrigins: flags.allowOrigin,
  };
  for (const agent of agents) checkModel(agent, undefined, flags);
  const stopped = stopSignal();

  await withRuntime({ ...flags, firesSchedules: true }, agents, async (runtime) => {
    const server = await serve(runtime, options);
    try {
      announce(server);
      await stopped;
      noteStopping(runtime);
      // The runtime goes first, so that those who wait for a run still get it. New runs are refused meanwhile.
      await runtime.close();
    } finally {
      await server.close();
    }
  });
  return EXIT.succeeded;
}

function givenToken({ token }: ServerFlags): string | undefined {
  return token ?? process.env.TROUPE_TOKEN;
}

function portOf({ port }: ServerFlags): number | undefined {
  if (port === undefined) return undefined;
  if (/^\d+$/.test(port) && Number(port) <= 65_535) return Number(port);
  throw new TroupeError("INVALID_OPTION", "--port must be a whole number up to 65535, or 0 for a free one.");
}

/** The token stands after `#`, which a browser sends to no server. */
export function announceStudio({ url, token }: Server, { json }: { readonly json?: boolean } = {}): void {
  const link = `${url}/#${new URLSearchParams({ token })}`;
  print(json ? toJson({ url, token, link }) : `Studio: ${link}`);
  if (!json) note("Whoever has this link can run agents and approve their calls. Ctrl-C stops the server.", "dim");
}
