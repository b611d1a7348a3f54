import {
  type Encoded,
  type RecordKey,
  type RunContext,
  type RunState,
  readChild,
  recorded,
  type SessionLog,
} from "../../../actors/index.ts";
import { codec } from "../../base/codec.ts";
import type { PipelineState } from "../../pipeline/state.ts";
import { toText } from "../../tools/result.ts";
import { applyPolicies, blockedBy, type Mapper, type PolicyCheck, type PolicyVerdict } from "./apply.ts";
import { passedSteers, steerKey } from "./passed.ts";
import type { Policies, Policy } from "./policy.ts";
import type { PolicyPlace } from "./redaction.ts";
import { mapTexts } from "./texts.ts";
import { entriesUsedIn, type Inheritance, knownEntriesOf, VAULT_PREFIX, Vault, vaultEntriesOf } from "./vault.ts";

const NO_POLICIES: Policies = { input: [], output: [], definition: [], call: [], result: [] };

/** One run's policies and vault. Inside a run, all text has placeholders: values are restored only on their way out. */
export class Guard {
  readonly policies: Policies;
  readonly vault: Vault;
  readonly context: RunContext;
  /** The input policies for steering and answers to pauses: its own and its ancestors'. */
  readonly laterInput: readonly Policy[];
  readonly #agents: readonly string[];
  readonly #adopted = new Map<string, Promise<void>>();

  constructor(
    context: RunContext,
    policies: Policies = NO_POLICIES,
    inheritance: Inheritance | undefined,
    inherited: readonly Policy[],
  ) {
    const { run, session } = context;
    this.context = context;
    this.policies = policies;
    this.laterInput = [...new Set([...inherited, ...policies.input])];
    this.#agents = [...new Set(inheritance?.agents).add(run.created.agent)];
    this.vault = new Vault(
      [...(inheritance?.vault ?? []), ...vaultEntriesOf(run), ...(session?.state.vault ?? [])],
      ([name, value]) => context.add(recorded(VAULT_PREFIX + name, value)),
    );
  }

  get inheritance(): Inheritance {
    return { vault: this.vault.entries, agents: this.#agents };
  }

  get guardsOutput(): boolean {
    return this.policies.output.length > 0;
  }

  /** Applies policies to a text or any other value, as in `check(text, policies.output, "output")`. */
  check<Value>(
    value: Value,
    policies: readonly Policy[],
    place: PolicyPlace,
    { map = mapTexts, call }: { map?: Mapper<Value>; call?: PolicyCheck["call"] } = {},
  ): Promise<PolicyVerdict<Value>> {
    this.#learnFromPast(value);
    return applyPolicies(value, map, { policies, place, call, context: this.context, vault: this.vault });
  }

  /** As `check`, but a block throws. */
  async pass<Value>(...args: Parameters<typeof this.check<Value>>): Promise<Value> {
    const verdict = await this.check(...args);
    if (verdict.stoppedBy) throw blockedBy(verdict.stoppedBy, args[2]);
    return verdict.passed;
  }

  /** What has passed once is journaled, so that a run which resumes goes on with the same text. */
  async passOnce<Value>(key: RecordKey<Encoded<Value>>, pass: () => Promise<Value>): Promise<Value> {
    const known = this.context.run.records.get(key);
    if (known !== undefined) return codec.decode(known);
    const value = await pass();
    if (!this.context.run.records.has(key))
      this.context.add(recorded(key, codec.encode(value, "What the policies passed")));
    return value;
  }

  /** Knowledge and memories are not the user's doing, so one that is blocked is left out, and the run goes on. */
  async filter<Item>(items: readonly Item[], place: "knowledge" | "memory", map?: Mapper<Item>): Promise<Item[]> {
    const verdicts = await Promise.all(items.map((item) => this.check(item, this.policies.input, place, { map })));
    return verdicts.flatMap((verdict) => (verdict.stoppedBy ? [] : [verdict.passed]));
  }

  /** Until this has passed a steering message, `passedSteers` leaves it out. */
  async passSteers(): Promise<void> {
    const { run } = this.context;
    while (run.steers.length > 0 && !run.records.has(steerKey(run.steers.length - 1))) {
      const index = passedSteers(run).length;
      await this.passOnce(steerKey(index), () => this.pass(run.steers[index] as string, this.laterInput, "steering"));
    }
  }

  /** A child's answer has real values, so the run must know the child's placeholders before it reads one. */
  async learnFromChildren(): Promise<void> {
    const { run } = this.context;
    for (const id of endedChildrenOf(run)) {
      if (!this.#adopted.has(id)) this.#adopted.set(id, this.#adopt(id));
    }
    await Promise.all(this.#adopted.values());
  }

  /** A replay reads stored text, so it needs that text's placeholders, and the secret that makes the same ones again. */
  #learnFromPast(value: unknown): void {
    const past = this.context.sandbox?.past?.stateOf(this.context.run);
    if (past) for (const entry of entriesUsedIn([toText(value).text], knownEntriesOf(past))) this.vault.add(entry);
  }

  async #adopt(id: string): Promise<void> {
    const child = await readChild(this.context, { id });
    if (!child) return;
    for (const entry of vaultEntriesOf(child)) this.vault.add(entry);
    // A graph keeps no vault, and its tasks may.
    await Promise.all(endedChildrenOf(child).map((grandchild) => this.#adopt(grandchild)));
  }
}

function endedChildrenOf(run: RunState): string[] {
  const children = run.hasChildren ? [...run.family.children.values()] : [];
  return children.filter(({ status, isRemote }) => status === "ended" && !isRemote).map(({ id }) => id);
}

export interface SafetyState
  extends PipelineState<
    { readonly policies?: Policies | undefined },
    /** By agent, for children that are under an ancestor's. */
    { readonly inputPolicies: Map<string, readonly Policy[]> }
  > {
  readonly isUnderPolicies: boolean;
  /** Its vault may have placeholders from earlier turns. */
  readonly session: SessionLog | undefined;
  /** The run's policies and vault, from `input_policy` on, if it is under any. */
  readonly guard: Guard | undefined;
}
