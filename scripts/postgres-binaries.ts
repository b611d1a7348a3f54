import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { unpackedPackage, works } from "./debian-packages.ts";

/** Where programs are, and, if they are not installed, the folder that stands for `/` to them. */
export interface Programs {
  readonly bin: string;
  readonly root?: string;
}

const inside = (folder: string): string[] =>
  existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : [];
const hasServer = (bin: string): boolean => existsSync(join(bin, "initdb"));
const debianBins = (root: string): string[] =>
  inside(join(root, "usr/lib/postgresql")).map((version) => join(version, "bin"));

/** An installed PostgreSQL, or else the distribution's own. */
export function postgresPrograms(): Programs {
  const { PG_BIN } = process.env;
  if (PG_BIN && !hasServer(PG_BIN)) throw new Error(`PG_BIN names ${PG_BIN}, which has no initdb.`);
  const configured = spawnSync("pg_config", ["--bindir"], { encoding: "utf8" }).stdout?.trim();
  const bin = [PG_BIN || configured || [], debianBins("/")].flat().find(hasServer);
  if (bin) return { bin };
  const root = unpackedPackage("postgresql", "Install PostgreSQL, or set PG_BIN to the folder of its initdb.");
  return { root, bin: debianBins(root).find(hasServer) as string };
}

/** An installed PgBouncer, or else the distribution's own. */
export function pgBouncerPrograms(): Programs {
  const bin = ["", "/usr/sbin"].find((folder) => works(join(folder, "pgbouncer")));
  if (bin !== undefined) return { bin };
  const root = unpackedPackage("pgbouncer", "Install it, and put it on the PATH.");
  return { root, bin: join(root, "usr/sbin") };
}

/**
 * How to start one of the programs, with `folder` as its own. Both refuse to run as root, so root runs them as `nobody`,
 * from a copy, since that user may not be let into the checkout.
 */
export function launcher({ bin, root }: Programs, folder: string) {
  const user = process.getuid?.() === 0 ? { uid: 65_534, gid: 65_534 } : undefined;
  const home = root && user ? join(folder, "programs") : root;
  if (root && home !== root) execFileSync("cp", ["-a", root, home as string]);
  if (user) execFileSync("chown", [`${user.uid}:${user.gid}`, folder]);
  const libraries = home ? ["usr/lib", "lib"].flatMap((lib) => inside(join(home, lib))) : [];
  const env = { PATH: process.env.PATH, LC_ALL: "C", LD_LIBRARY_PATH: libraries.join(":") };
  return {
    pathOf: (name: string): string => join(root && home ? bin.replace(root, home) : bin, name),
    options: { ...user, env, cwd: folder },
  };
}
