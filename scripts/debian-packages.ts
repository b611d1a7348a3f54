import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";

const CACHE = join(import.meta.dirname, "../node_modules/.cache/debian");

export const works = (command: string): boolean => spawnSync(command, ["--version"]).status === 0;

/**
 * The folder in which the distribution's own package is unpacked, with those that it needs and this machine lacks.
 * They are fetched once, which needs no root. `wayOut` is for a machine where that cannot be done.
 */
export function unpackedPackage(name: string, wayOut: string): string {
  const cached = join(CACHE, name);
  if (existsSync(cached)) return cached;
  if (!works("apt-get")) throw new Error(`${name} is not installed. ${wayOut}`);

  mkdirSync(CACHE, { recursive: true });
  const folder = mkdtempSync(join(CACHE, "download-"));
  try {
    mkdirSync(join(folder, "lists/partial"), { recursive: true });
    const own = [`Dir::State::Lists=${folder}/lists`, `Dir::Cache=${folder}`, "Debug::NoLocking=true"].flatMap(
      (option) => ["-o", option],
    );
    const run = (command: string, ...args: string[]): string =>
      execFileSync(command, args, { cwd: folder, stdio: "pipe", encoding: "utf8" });
    // One source that fails does not matter, as long as another has the package.
    spawnSync("apt-get", [...own, "update"]);
    const plan = run("apt-get", ...own, "install", "--simulate", "--no-install-recommends", name);
    run("apt-get", ...own, "download", ...new Set([name, ...(plan.match(/(?<=^Inst )\S+/gm) ?? [])]));
    for (const file of readdirSync(folder)) if (file.endsWith(".deb")) run("dpkg", "-x", file, "unpacked");
    // In one step, so that test files which download at the same time each find a whole package.
    renameSync(join(folder, "unpacked"), cached);
  } catch (cause) {
    if (!existsSync(cached)) throw new Error(`apt could not fetch ${name}. ${wayOut}`, { cause });
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
  return cached;
}
