import { fingerprintOf, type RunState } from "../../../../actors/index.ts";
import { CallQueue } from "./call-queue.ts";
import type { PastRun } from "./past-run.ts";

export interface Counterpart extends PastRun {
  readonly queue: CallQueue;
  /** Its children that no new run stands for yet, by key. */
  readonly unpaired: Map<string, PastRun>;
}

/** Pairs each run of a replay with the stored run that it stands for. */
export class Counterparts {
  readonly #root: PastRun;
  readonly #byId = new Map<string, Counterpart | undefined>();

  constructor(root: PastRun) {
    this.#root = root;
  }

  get all(): Counterpart[] {
    return [...this.#byId.values()].filter((each) => each !== undefined);
  }

  of(id: string | undefined): Counterpart | undefined {
    return this.#byId.get(id ?? "");
  }

  /** A parent is paired before its children are. */
  pair(run: RunState): Counterpart | undefined {
    if (this.#byId.has(run.id)) return this.of(run.id);
    const past = run.created.parent ? this.#childFor(run) : this.#root;
    const unpaired = new Map(past?.children.map((child) => [child.state.created.parent?.key ?? "", child]));
    this.#byId.set(run.id, past && Object.assign({ queue: new CallQueue(past.calls), unpaired }, past));
    return this.of(run.id);
  }

  /** A parent may word its request anew, so a child is known by its input where that is the same, or else by its place. */
  #childFor({ created: { parent, agent, input } }: RunState): PastRun | undefined {
    const { unpaired } = this.of(parent?.id) ?? {};
    if (!parent || !unpaired) return undefined;
    const print = fingerprintOf(input);
    const isOfAgent = (child: PastRun | undefined): child is PastRun => child?.state.created.agent === agent;
    const isAlike = (child: PastRun | undefined): child is PastRun =>
      isOfAgent(child) && fingerprintOf(child.state.created.input) === print;
    const find = (test: typeof isAlike): PastRun | undefined => {
      const inPlace = unpaired.get(parent.key);
      return test(inPlace) ? inPlace : [...unpaired.values()].find(test);
    };
    const child = find(isAlike) ?? find(isOfAgent);
    if (child) unpaired.delete(child.state.created.parent?.key ?? "");
    return child;
  }
}
