import { appendFileSync, existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { TroupeError } from "../../../../machines/error.ts";
import { EXIT } from "../terminal/exit.ts";
import { print } from "../terminal/output.ts";

const STARTER = new URL("../../../../../examples/starter.ts", import.meta.url);

/** Writes a first agent file, and never over one that exists. */
export async function initCommand(folder = "."): Promise<number> {
  if (existsSync(folder) && !statSync(folder).isDirectory())
    throw new TroupeError("INVALID_OPTION", `${folder} is a file. Name the folder to write agents.ts in.`);
  const file = join(folder, "agents.ts");
  if (existsSync(file))
    throw new TroupeError("INVALID_OPTION", `${file} exists already. Name another folder, or move it.`);
  mkdirSync(folder, { recursive: true });
  writeFileSync(file, readFileSync(STARTER));
  ignoreStore(join(folder, ".gitignore"));

  print(
    `Wrote ${file}: a refund desk with a sub-agent. With no OPENAI_API_KEY its models are scripted.\n\n` +
      `${folder === "." ? "" : "In that folder:\n"}` +
      '  npx troupe run agents.ts "Refund order 7"   # at the terminal\n' +
      "  npx troupe dev agents.ts                    # in Studio",
  );
  return EXIT.succeeded;
}

/** The store holds users' words, so it must stay out of version control. */
function ignoreStore(gitignore: string): void {
  if (!existsSync(gitignore)) writeFileSync(gitignore, "node_modules\n.env\n.troupe\n");
  else if (!/^\.troupe\/?$/m.test(readFileSync(gitignore, "utf8"))) appendFileSync(gitignore, "\n.troupe\n");
}
