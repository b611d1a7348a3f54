import { loadAgents } from "../agent-file.ts";
import { startInspector } from "../inspector.ts";
import { type ServerFlags, serveUntilStopped } from "../serving.ts";
import { announceStudio } from "../studio-link.ts";
import { note } from "../terminal.ts";

export async function main(file: string, { inspect, ...flags }: ServerFlags & { inspect?: boolean }): Promise<number> {
  const agents = await loadAgents(file);
  const inspector = inspect ? await startInspector() : undefined;
  try {
    return await serveUntilStopped(agents, { ...flags, inspector: inspector?.inspect }, (server) => {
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
