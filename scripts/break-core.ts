// `npm run simulate:broken`: breaks the built core in one way at a time, and fails unless the simulation notices each.
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";

const BREAKS: [fault: string, file: string, sound: RegExp, broken: string][] = [
  ["a write runs before its start is stored", "calls/perform", /await context\.commitUnderLease\(\)/, "Infinity"],
  ["an interrupted write is run again", "calls/perform", /const isLost = [^;]*;/, "const isLost = false;"],
  ["any error counts as a sure failure", "calls/failure", /return "unclear"/, 'return "refused"'],
  ["a repeat is not held back", "effects/ledger-client", /repeatable\.size === 0/, "true"],
  ["a `once` key is not claimed", "calls/claim", /once === undefined \|\| run\.effects/, "true || run.effects"],
  [
    "the second of two claims or rulings counts too",
    "effects/ledger-client",
    /this\.isStill\(seen, evenIfUnknown\)/,
    "true",
  ],
  ["each fork makes the calls that it inherits", "run/fork", /, \.\.\.identities/, ""],
  ["other code takes over a run", "../src/agents/can-continue", /was !== kind/, "false"],
  ["any version continues a run", "run/programs", /\.get\(versionedName\(run\)\)/, ".get(run.agent)"],
  ["an old parent starts a new child", "../src/runtime/registry", /version, calleeVersions/, "version"],
  [
    "a tick counts as fired before its run is stored",
    "../src/runtime/schedules/ticker",
    /if \(!\(await hasJournal/,
    "await this.#record(tick, () => false); $&",
  ],
  ["a run starts before its time", "run/claims", /!isEarly/, "true"],
  ["a dead runtime's notices are not taken over", "notices/notifier", /if \(isLive\.get\(holder\)\)/, "if (true)"],
  ["a stale owner goes on writing", "journal/journal", /epoch !== this\.#ownEpoch \|\| /, ""],
  ["an owner does not check its lease before a write", "calls/perform", /Date\.now\(\) >= until/, "false"],
  ["a second, different answer is accepted", "run/answers", /!isDeepStrictEqual\(/, "false && isDeepStrictEqual("],
  ["a turn does not wait for its session", "sessions/sessions", /await [^;]*turnOf\([^;]*;/, ";"],
  ["a limit lets one more in", "dispatch/limit-state", />= next\.running/, "> next.running"],
  ["a crash leaks a place under a limit", "dispatch/limit", /this\.#follow\(name, place\);/, ";"],
  ["a timer ends early", "journal/due-answers", /wakeAt <= now/, "wakeAt <= now + 100"],
  ["a signal beats a time-out that has passed", "journal/due-answers", /signal\.at <= wakeAt/, "true"],
  ["a signal is received twice", "journal/waits", /queue\.splice\(index, 1\)/, "queue.slice(index)"],
  ["a signal that is sent again counts again", "run/signal", /state\.waits\.signalKeys\.has\(sent\.key\)/, "false"],
  ["a receive that lost a race swallows its signal", "journal/waits", /if \(asked\.signal\)/, "if (false)"],
  ["a signal that is given back goes last", "journal/waits", /number < signal\.number/, "true"],
  ["a race has another winner after a pause", "calls/coroutine", /b\.order - a\.order/, "0"],
  [
    "a workflow's step is made again",
    "calls/workflow",
    /action, new StepPerformer/,
    '{ ...action, effect: "read" }, new StepPerformer',
  ],
];

// With words after it, as in `npm run simulate:broken -- signal`, it tries only the faults that have them.
const words = process.argv.slice(2).join(" ");

for (const [fault, name, sound, broken] of BREAKS.filter(([fault]) => fault.includes(words))) {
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
