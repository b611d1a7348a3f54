import {
  addressOf,
  doubtsAddress,
  type Ledgers,
  logIdOf,
  onceAddress,
  type RunState,
  withoutDetails,
} from "../../../actors/index.ts";

/** The ids of the ledgers that may hold a run's results or arguments. */
export function ledgersOf({ id, created, effects, hasEffects, hasDoubts, questions }: RunState): string[] {
  const shared = hasEffects || hasDoubts || questions.size > 0 ? [doubtsAddress(id, created)] : [];
  return [...Array.from(effects.onceKeys.values(), onceAddress), ...shared].map(logIdOf);
}

/** Erases what a ledger holds of these runs. That an effect happened stays known. */
export async function eraseFromLedger(ledgers: Ledgers, id: string, runs: ReadonlySet<string>): Promise<void> {
  const ledger = ledgers.at(addressOf(id));
  const { entries } = await ledger.refresh();
  if (withoutDetails(entries, runs).some((entry, index) => entry !== entries[index]))
    await ledger.replace((latest) => withoutDetails(latest.entries, runs));
}
