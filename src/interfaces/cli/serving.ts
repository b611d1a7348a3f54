import { TroupeError } from "../../../machines/error.ts";
import type { Runnable } from "../../base/runnable.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { type Server, serve } from "../server/serve.ts";
import { EXIT } from "./exit.ts";
import { noteStopping, stopSignal } from "./interrupt.ts";
import { checkModel, type StoreFlags, withRuntime } from "./open.ts";

export interface ServerFlags extends StoreFlags {
  readonly port?: string;
  readonly host?: string;
  readonly token?: string;
  readonly allowHost?: readonly string[];
  readonly allowOrigin?: readonly string[];
}

/** Serves the agents until a signal comes, and gives the exit code. `announce` tells the user where they are served. */
export async function serveUntilStopped(
  agents: readonly Runnable[],
  flags: ServerFlags,
  announce: (server: Server, runtime: Runtime) => void | Promise<void>,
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

  await withRuntime(flags, agents, async (runtime) => {
    const server = await serve(runtime, options);
    try {
      await announce(server, runtime);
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

export function givenToken({ token }: ServerFlags): string | undefined {
  return token ?? process.env.TROUPE_TOKEN;
}

function portOf({ port }: ServerFlags): number | undefined {
  if (port === undefined) return undefined;
  if (/^\d+$/.test(port) && Number(port) <= 65_535) return Number(port);
  throw new TroupeError("INVALID_OPTION", "--port must be a whole number up to 65535, or 0 for a free one.");
}
