// Install size and package count: the dependency closure (with required peers) in this node_modules.
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";

const bytes = (dir) =>
  readdirSync(dir, { withFileTypes: true }).reduce((sum, entry) => {
    const path = join(dir, entry.name);
    if (entry.name === "node_modules") return sum;
    if (path.endsWith("better-sqlite3/build")) return sum + statSync(`${path}/Release/better_sqlite3.node`).size; // not the compiler's leftovers
    return sum + (entry.isDirectory() ? bytes(path) : statSync(path).size);
  }, 0);

export function installSize(names) {
  const seen = new Set();
  function visit(name, from) {
    const dir = join(from, "node_modules", name);
    if (!existsSync(dir)) return from === import.meta.dirname || visit(name, dirname(from));
    if (seen.has(dir)) return;
    seen.add(dir);
    const p = JSON.parse(readFileSync(`${dir}/package.json`));
    const required = Object.keys(p.peerDependencies ?? {}).filter((n) => !p.peerDependenciesMeta?.[n]?.optional);
    for (const dep of [...Object.keys({ ...p.dependencies, ...p.optionalDependencies }), ...required]) visit(dep, dir);
  }
  for (const name of names) visit(name, import.meta.dirname);
  return { packages: seen.size, installMB: [...seen].reduce((sum, dir) => sum + bytes(dir), 0) / 2 ** 20 };
}
