// `npm run simulate:broken`: breaks the built core in one way at a time, and fails unless the simulation notices each.
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";

const BREAKS: [fault: string, file: string, sound: RegExp, broken: string][] = [
  ["a write runs before its start is stored", "calls/perform", /await \(effect === "write" \?[^;]*;/, ";"],
  ["an interrupted write is run again", "calls/perform", /const wasWrite = [^;]*;/, "const wasWrite = false;"],
  ["a stale owner goes on writing", "journal/journal", /epoch !== this\.#ownEpoch \|\| /, ""],
  ["an owner does not check its lease before a write", "run/run-context", /Date\.now\(\) >= leasedUntil/, "false"],
  ["a second, different answer is accepted", "run/answers", /!isDeepStrictEqual\(/, "false && isDeepStrictEqual("],
  ["a turn does not wait for its session", "sessions/sessions", /await [^;]*turnOf\([^;]*;/, ";"],
];

for (const [fault, name, sound, broken] of BREAKS) {
  const file = `dist/actors/${name}.js`;
  const text = readFileSync(file, "utf8");
  if (!sound.test(text)) throw new Error(`${file} no longer has ${sound}. Bring this script up to date.`);
  writeFileSync(file, text.replace(sound, broken));
  const env = { ...process.env, SEEDS: "3000", NO_COLOR: "1" };
  const { stdout, stderr } = spawnSync("npx", ["vitest", "run", "test/simulation/simulation.test.ts"], {
    env,
    encoding: "utf8",
  });
  writeFileSync(file, text);

  const noticed = /FIRST_SEED=\d+ SEEDS=1: \d+: [^";]*/.exec(stdout + stderr)?.[0];
  console.log(`${fault}\n  ${noticed ?? "NOT NOTICED"}`);
  if (!noticed) process.exitCode = 1;
}
