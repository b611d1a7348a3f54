import { TroupeError } from "../../machines/error.ts";
import type { Created } from "../journal/entries.ts";
import { type Versioned, versionedName } from "../journal/standing.ts";
import type { Program } from "../steps/step.ts";

/** The code that a runtime has, and which of it a run needs. */
export class Programs {
  readonly #byVersionedName: ReadonlyMap<string, Program>;
  readonly #forNewRuns: ReadonlyMap<string, Program>;

  /** By the versioned name of the runs that each continues. The first of a name takes its new runs. */
  constructor(programs: ReadonlyMap<string, Program>) {
    this.#byVersionedName = programs;
    this.#forNewRuns = new Map([...programs.values()].toReversed().map((program) => [program.name, program]));
  }

  get versionedNames(): string[] {
    return [...this.#byVersionedName.keys()];
  }

  hasAnyVersionOf(agent: string): boolean {
    return this.#forNewRuns.has(agent);
  }

  has(run: Versioned): boolean {
    return this.#byVersionedName.has(versionedName(run));
  }

  /** The code for a new run: the first of that name, unless a version is asked for. */
  forNewRun(agent: string, version?: string | null): Program {
    return (version === undefined && this.#forNewRuns.get(agent)) || this.of({ agent, version });
  }

  of(run: Versioned, runId?: string): Program {
    const program = this.#byVersionedName.get(versionedName(run));
    if (program) return program;
    const { agent, version } = run;
    if (this.#forNewRuns.has(agent)) {
      const needs = runId === undefined ? "This needs" : `Run "${runId}" is untouched. It needs`;
      throw new TroupeError(
        "UNKNOWN_VERSION",
        `${needs} version "${version}" of "${agent}", which this runtime lacks. List that version in \`agents\`, or use a runtime that has it.`,
      );
    }
    const needs = runId === undefined ? "There is no agent" : `Run "${runId}" needs the agent`;
    const known =
      [...this.#forNewRuns.keys()]
        .toReversed()
        .map((name) => `"${name}"`)
        .join(", ") || "none";
    throw new TroupeError(
      "UNKNOWN_AGENT",
      `${needs} "${agent}", and this runtime has ${known}. List it in \`agents\`.`,
    );
  }

  /** The version of a child that its parent's code was defined with, although a newer one may take other new runs. */
  calleeVersion(parent: Created, agent: string): string | null | undefined {
    return this.of(parent).calleeVersions?.get(agent);
  }
}
