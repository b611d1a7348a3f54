import { loadAgents } from "../agent-file.ts";
import { givenToken, type ServerFlags, serveUntilStopped } from "../serving.ts";
import { oneLine, print, toJson } from "../terminal.ts";

export async function main(file: string, flags: ServerFlags): Promise<number> {
  const agents = await loadAgents(file);
  const names = agents.map(({ name }) => name);
  return serveUntilStopped(agents, flags, (server) => {
    // A token that the user chose is theirs to keep out of logs.
    const token = givenToken(flags) === undefined ? server.token : undefined;
    if (flags.json) return print(toJson({ url: server.url, token, agents: names }));
    print(`Serving ${oneLine(names.join(", "))} at ${server.url}${token ? `\nToken: ${token}` : ""}`);
  });
}
