import { type AnyMachineSnapshot, type AnyStateMachine, initialTransition, type StateValue, transition } from "xstate";

/** One state of a machine that has no context. */
export interface TableState<Name extends string, Event extends string> {
  readonly name: Name;
  readonly inner: string | undefined;
  readonly value: StateValue;
  readonly final: boolean;
  /** Where the event leads, or nothing if it is illegal here. */
  after(event: Event): TableState<Name, Event> | undefined;
}

/**
 * Gives a machine's initial state. XState decides each transition the first time it is asked for, and the answer
 * is kept: any process can then fold a journal through the machine at the cost of a lookup an entry.
 */
export function tabulate<Name extends string, Event extends string>(machine: AnyStateMachine): TableState<Name, Event> {
  const states = new Map<string, TableState<Name, Event>>();

  function stateOf(snapshot: AnyMachineSnapshot): TableState<Name, Event> {
    const key = JSON.stringify(snapshot.value);
    const known = states.get(key);
    if (known) return known;

    const [name, inner] = typeof snapshot.value === "string" ? [snapshot.value] : Object.entries(snapshot.value).flat();
    const targets = new Map<Event, TableState<Name, Event> | null>();
    const final = snapshot.status === "done";
    const state: TableState<Name, Event> = {
      name: name as Name,
      inner: inner as string | undefined,
      value: snapshot.value,
      final,
      after(type) {
        let target = targets.get(type);
        if (target === undefined) {
          target = !final && snapshot.can({ type }) ? stateOf(transition(machine, snapshot, { type })[0]) : null;
          targets.set(type, target);
        }
        return target ?? undefined;
      },
    };
    states.set(key, state);
    return state;
  }

  return stateOf(initialTransition(machine)[0]);
}
