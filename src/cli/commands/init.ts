import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { TroupeError } from "../../../machines/error.ts";

const STARTER = new URL("../../../../examples/starter.ts", import.meta.url);

/** Writes a first agent file, and never over one that exists. */
export async function main(folder = "."): Promise<number> {
  const file = join(folder, "agents.ts");
  if (existsSync(file))
    throw new TroupeError("INVALID_OPTION", `${file} exists already. Name another folder, or move it.`);
  mkdirSync(folder, { recursive: true });
  writeFileSync(file, readFileSync(STARTER));
  const ignore = join(folder, ".gitignore");
  // The store holds users' words.
  if (!existsSync(ignore)) writeFileSync(ignore, "node_modules\n.troupe\n");

  process.stdout.write(
    `Wrote ${file}: a refund desk with a sub-agent. With no OPENAI_API_KEY its models are scripted.\n\n` +
      `${folder === "." ? "" : "In that folder:\n"}` +
      '  npx troupe run agents.ts "Refund order 7"   # at the terminal\n' +
      "  npx troupe dev agents.ts                    # in Studio\n",
  );
  return 0;
}
