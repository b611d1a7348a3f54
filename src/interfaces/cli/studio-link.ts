import type { Server } from "../server/serve.ts";
import { note, print, toJson } from "./terminal.ts";

/** The token stands after `#`, which a browser sends to no server. */
export function announceStudio({ url, token }: Server, { json }: { readonly json?: boolean } = {}): void {
  const link = `${url}/#${new URLSearchParams({ token })}`;
  print(json ? toJson({ url, token, link }) : `Studio: ${link}`);
  if (!json) note("Whoever has this link can run agents and approve their calls. Ctrl-C stops the server.", "dim");
}
