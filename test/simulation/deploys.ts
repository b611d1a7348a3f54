import type { Cluster } from "./cluster.ts";

/** Only a run's own version makes its calls, and its children and forks have that version too. */
export function checkVersions({ appends }: Cluster, worked, fault: (text: string) => void) {
  const versions = new Map<string, string | undefined>();
  for (const { id, entries } of appends.filter(({ entries }) => entries[0].type === "run.created")) {
    const [{ version, parent, forkOf }] = entries;
    const origin = (parent ?? forkOf)?.id;
    versions.set(id, version);
    // A child that was cancelled before it was made has only taken its id.
    if (origin && versions.get(origin) !== version && entries.some(({ type }) => type === "run.admitted"))
      fault("11: a child or a fork has another version than its origin");
  }
  for (const { runId, version } of worked)
    if (versions.get(runId) !== version) fault("11: another version continued a run");
}
