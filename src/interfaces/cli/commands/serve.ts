import type { Inspect } from "../../../../actors/index.ts";
import { TroupeError } from "../../../../machines/error.ts";
import type { Runnable } from "../../../base/runnable.ts";
import { type Server, serve } from "../../server/serve.ts";
import { loadAgents } from "../project/agent-file.ts";
import { checkModels } from "../project/check-models.ts";
import { type RuntimeFlags, withRuntime } from "../project/open.ts";
import { EXIT } from "../terminal/exit.ts";
import { jsonLine, note, oneLine, print } from "../terminal/output.ts";
import { noteStopping, stopSignal } from "../terminal/signals.ts";
import { startInspector } from "./inspector.ts";

interface ServerFlags extends RuntimeFlags {
  readonly port?: string;
  readonly host?: string;
  readonly token?: string;
  readonly allowHost?: readonly string[];
  readonly allowOrigin?: readonly string[];
}

export async function serveCommand(file: string, flags: ServerFlags): Promise<number> {
  const agents = await loadAgents(file);
  const names = agents.map(({ name }) => name);
  return serveUntilStopped(flags, { agents, file }, (server) => {
    // A token that the user chose is theirs to keep out of logs.
    const token = givenToken(flags) === undefined ? server.token : undefined;
    if (flags.json) return print(jsonLine({ url: server.url, token, agents: names }));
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
    return await serveUntilStopped(flags, { agents, file, inspect: inspector?.inspect }, (server) => {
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

/** Serves the agents until a signal comes, and gives the exit code. `announce` tells the user where they are served. */
async function serveUntilStopped(
  flags: ServerFlags,
  setup: { readonly agents: readonly Runnable[]; readonly file: string; readonly inspect?: Inspect },
  announce: (server: Server) => void,
): Promise<number> {
  const options = {
    port: portOf(flags),
    host: flags.host,
    token: givenToken(flags),
    allowedHosts: flags.allowHost,
    allowedOrigins: flags.allowOrigin,
  };
  checkModels(setup.agents, flags);
  const stopped = stopSignal();

  await withRuntime(flags, { ...setup, firesSchedules: true }, async (runtime) => {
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
  print(json ? jsonLine({ url, token, link }) : `Studio: ${link}`);
  if (!json) note("Whoever has this link can run agents and approve their calls. Ctrl-C stops the server.", "dim");
}
