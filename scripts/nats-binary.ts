import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";

const CACHE = join(import.meta.dirname, "../node_modules/.cache/nats-server");
const INSTALL: Partial<Record<NodeJS.Platform, string>> = { darwin: "brew install nats-server" };

const works = (command: string): boolean => spawnSync(command, ["--version"]).status === 0;

/** An installed nats-server, or else the distribution's own package, unpacked into a cache. That needs no root. */
export function natsServerBinary(): string {
  const cached = join(CACHE, "nats-server");
  const { NATS_SERVER } = process.env;
  if (NATS_SERVER && !works(NATS_SERVER)) throw new Error(`NATS_SERVER names ${NATS_SERVER}, which does not run.`);
  const found = NATS_SERVER || ["nats-server", "/usr/sbin/nats-server", cached].find(works);
  if (found) return found;
  if (!works("apt-get")) {
    const command = INSTALL[process.platform] ?? "conda install -c conda-forge nats-server";
    throw new Error(`nats-server is not installed. Run \`${command}\`, or set NATS_SERVER to its path.`);
  }

  mkdirSync(CACHE, { recursive: true });
  const folder = mkdtempSync(join(CACHE, "download-"));
  try {
    mkdirSync(join(folder, "lists/partial"), { recursive: true });
    const own = [
      "-o",
      `Dir::State::Lists=${folder}/lists`,
      "-o",
      `Dir::Cache=${folder}`,
      "-o",
      "Debug::NoLocking=true",
    ];
    const run = (command: string, ...args: string[]): unknown =>
      execFileSync(command, args, { cwd: folder, stdio: "pipe" });
    // One source that fails does not matter, as long as another has the package.
    spawnSync("apt-get", [...own, "update"]);
    run("apt-get", ...own, "download", "nats-server");
    run("dpkg", "-x", readdirSync(folder).find((name) => name.endsWith(".deb")) ?? "", "unpacked");
    const unpacked = ["usr/sbin", "usr/bin"]
      .map((bin) => join(folder, "unpacked", bin, "nats-server"))
      .find(existsSync);
    // In one step, so that test files which download at the same time each find a whole binary.
    renameSync(unpacked ?? "", cached);
    return cached;
  } catch (cause) {
    throw new Error("apt could not fetch nats-server. Install it, or set NATS_SERVER to its path.", { cause });
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
