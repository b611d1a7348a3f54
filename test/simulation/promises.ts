// The promises, checked against what was stored and what was done. Each fault begins with its promise's number.
import type { Run } from "troupe";
import type { Cluster } from "./cluster.ts";
import type { Script, Step } from "./troupe.ts";

const ENDINGS = ["run.succeeded", "run.failed", "run.cancelled", "run.rejected", "run.expired"];
const OWNERS_ONLY =
  /^(step\.|recorded|call\.(started|finished|waiting|lost)|task\.|wait\.|child\.started|run\.(started|paused))/;
/** No script of the simulation comes near this, however often its process dies. */
const MAX_ENTRIES = 400;

/** Replays the store's appends in order. */
export function checkJournals({ appends, effects }: Cluster, fault: (text: string) => void) {
  const runs = new Map();
  const holders = new Map<string, string>();
  const once = (run, key, promise) =>
    run.seen.has(key) ? fault(`${promise}: ${key} is stored twice`) : run.seen.add(key);

  for (const [index, { id, writer, entries }] of appends.entries()) {
    if (entries[0].type === "run.created") runs.set(id, { created: entries[0], seen: new Set(), length: 0 });
    const run = runs.get(id);
    for (const entry of run ? entries : []) {
      const { type } = entry;
      const { sessionId, userId, parent } = run.created;
      const session = sessionId && !parent && `${userId}/${sessionId}`;
      if (run.ended) fault(`7: ${type} after the run's end`);
      if (++run.length > MAX_ENTRIES) fault("10: a journal grew without bound");
      if (type === "run.claimed") run.owner = entry.owner;
      // A fork begins with the work that it inherits, before anyone has claimed it.
      const isInherited = entries[0].forkOf && run.owner === undefined;
      if (OWNERS_ONLY.test(type) && writer !== run.owner && !isInherited)
        fault(`5: ${type} from one who is not the owner`);
      if (type === "recorded" && entry.key.startsWith("reply:")) once(run, entry.key, 2);
      if (type === "call.answered") once(run, `the answer to ${entry.id}`, 4);
      if (type === "call.started") run.seen.add(`start of ${entry.call} by ${writer}`);
      if (type === "call.finished" || type === "task.finished")
        once(run, `the result of ${entry.call ?? entry.task}`, 2);
      if (type === "run.started" && session) {
        if ((holders.get(session) ?? id) !== id) fault("5: two turns of one session at once");
        holders.set(session, id);
      }
      if ((type === "run.paused" || ENDINGS.includes(type)) && holders.get(session) === id) holders.delete(session);
      run.ended ||= ENDINGS.includes(type);
    }
    for (const { runId, call, owner, effect } of effects.filter(({ at }) => at === index + 1)) {
      const made = runs.get(runId);
      if (!made?.seen.has(`start of ${call} by ${owner}`)) fault("3: an effect before its start was stored");
      if (effect === "write" && made?.owner !== owner) fault("5: a write by an owner that had been replaced");
    }
  }
  for (const [id, run] of runs) if (!run.ended) fault(`1: run ${id} of ${run.created.agent} never ended`);
}

/** A root is at work from its start until it pauses or ends. A place that leaks shows as a run that is stuck. */
export function checkLimits({ appends }: Cluster, fault: (text: string) => void) {
  const limitsOf = new Map();
  const atWork = new Set<string>();
  for (const { id, entries } of appends)
    for (const { type, limits } of entries) {
      if (type === "run.created") limitsOf.set(id, limits ?? []);
      if (type === "run.paused" || ENDINGS.includes(type)) atWork.delete(id);
      if (type !== "run.started") continue;
      atWork.add(id);
      for (const { key, running } of limitsOf.get(id)) {
        const sharing = [...atWork].filter((other) => limitsOf.get(other).some((limit) => limit.key === key));
        if (sharing.length > running) fault("12: more runs at work than a limit allows");
      }
    }
}

export function checkRun(
  run: Run,
  script: Script,
  ledger: Map<string, string[]>,
  approved: Set<string>,
  rejected: Set<string>,
  fault: (text: string) => void,
) {
  if (run.status === "FAILED") fault(`6: the run failed: ${run.error.message}`);
  const stepsOf = ({ turns }: Script): Step[] =>
    turns.flat().flatMap((step) => (step.script ? stepsOf(step.script) : step));
  for (const { name, label } of stepsOf(script)) {
    const keys = ledger.get(label) ?? [];
    const isAllowed =
      name === "pay_approved" ? approved.has(label) : name !== "pay_forbidden" && name !== "pay_refused";
    if (!isAllowed && keys.length > 0) fault(`${name === "pay_approved" ? 4 : 8}: ${name} ran without leave`);
    if (isAllowed && !rejected.has(label) && run.status === "SUCCEEDED" && keys.length === 0)
      fault(`1: ${name} ${label} was lost`);
    if (name === "put" && new Set(keys).size > 1) fault("3: an idempotent call changed its key");
    if (name !== "look" && name !== "put") ledger.set(`write ${label}`, keys);
  }
  for (const [label, keys] of ledger)
    if (/^write |\//.test(label) && keys.length > 1) fault(`3: ${label} was repeated`);
}
