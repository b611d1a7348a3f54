import {
  type ActorLogic,
  type ActorOptions,
  type AnyActorLogic,
  type AnyActorRef,
  type AnyStateMachine,
  createActor,
  type EventObject,
  type InspectionEvent,
  type Snapshot,
  type StateValue,
  toObserver,
} from "xstate";
import { shield } from "./shield.ts";

export type Inspect = NonNullable<ActorOptions<AnyActorLogic>["inspect"]>;

const STOP = { type: "stop" } as const;
const ACTIVE: Snapshot<undefined> = { status: "active", output: undefined, error: undefined };
const DONE: Snapshot<undefined> = { status: "done", output: undefined, error: undefined };

/** An actor as an inspector sees it: its name, its messages and its machines. It has no state, which would hold prompts. */
export class ActorView {
  readonly #ref: AnyActorRef;
  readonly #machines: AnyActorRef[] = [];

  private constructor(options: ActorOptions<AnyActorLogic>) {
    const logic: ActorLogic<Snapshot<undefined>, EventObject> = {
      getInitialSnapshot: () => ACTIVE,
      getPersistedSnapshot: (snapshot) => snapshot,
      transition: (_, message, scope) => {
        if (message !== STOP) return ACTIVE;
        for (const machine of this.#machines) scope.stopChild(machine);
        return DONE;
      },
    };
    this.#ref = createActor<AnyActorLogic>(logic, options).start();
  }

  /** What the inspector throws goes to `report`. */
  static root(id: string, inspect: Inspect, report: (error: unknown) => void): ActorView {
    const observer = toObserver(inspect);
    return new ActorView({ id, inspect: (event: InspectionEvent) => shield(() => observer.next?.(event), report) });
  }

  child(id: string): ActorView {
    return new ActorView({ id, parent: this.#ref });
  }

  /** Shows a machine of this actor's, from the given state on. */
  machine(id: string, machine: AnyStateMachine, value: StateValue): AnyActorRef {
    const snapshot = machine.resolveState({ value, context: {} });
    const ref = createActor(machine, { id, parent: this.#ref, snapshot }).start();
    this.#machines.push(ref);
    return ref;
  }

  show(message: EventObject): void {
    this.#ref.send(message);
  }

  stop(): void {
    this.#ref.send(STOP);
  }
}
