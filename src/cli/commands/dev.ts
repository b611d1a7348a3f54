import { loadAgents } from "../agent-file.ts";
import { type ServerFlags, serveUntilStopped } from "../serving.ts";
import { announceStudio } from "../studio-link.ts";

export async function main(file: string, flags: ServerFlags): Promise<number> {
  return serveUntilStopped(await loadAgents(file), flags, (server) => announceStudio(server, flags));
}
