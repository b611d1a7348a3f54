import {
  type ActorLogic,
  type ActorRef,
  type AnyActorScope,
  createActor,
  type EventObject,
  type InspectionEvent,
  type Snapshot,
  toObserver,
} from "xstate";

const STOP = { type: "stop" } as const;

/** All that an actor's holder can do with it. */
export type Address<Message extends EventObject> = ActorRef<Snapshot<undefined>, Message | typeof STOP>;
/** Any actor, as a parent of others. */
export type Parent = NonNullable<Parameters<typeof createActor>[1]>["parent"];

export type Inspect = NonNullable<NonNullable<Parameters<typeof createActor>[1]>["inspect"]>;

/** XState calls an inspector in the middle of a delivery, so one that threw would lose the message. */
export function shieldInspector(inspect: Inspect, report: (error: unknown) => void): Inspect {
  const observer = toObserver(inspect);
  return (event: InspectionEvent) => shield(() => observer.next?.(withoutFunctions(event)), report);
}

/** A message may carry the work that it asks for, which an inspector could neither copy nor show. */
function withoutFunctions(inspected: InspectionEvent): InspectionEvent {
  if (!("event" in inspected)) return inspected;
  const fields = Object.entries(inspected.event).filter(([, value]) => typeof value !== "function");
  return { ...inspected, event: Object.fromEntries(fields) as EventObject };
}

export interface Behaviour<Message> {
  /** Called for one message at a time, in the order sent. */
  receive(message: Message, scope: AnyActorScope): void;
  /** Called with whatever `receive` throws. An XState actor would die of it, and take the process along. */
  fault(error: unknown): void;
  stopping?(scope: AnyActorScope): void;
}

const ACTIVE: Snapshot<undefined> = { status: "active", output: undefined, error: undefined };
const DONE: Snapshot<undefined> = { status: "done", output: undefined, error: undefined };

class Logic<Message extends EventObject> implements ActorLogic<Snapshot<undefined>, Message | typeof STOP> {
  readonly #behaviour: Behaviour<Message>;

  constructor(behaviour: Behaviour<Message>) {
    this.#behaviour = behaviour;
  }

  getInitialSnapshot(): Snapshot<undefined> {
    return ACTIVE;
  }

  getPersistedSnapshot(snapshot: Snapshot<undefined>): Snapshot<undefined> {
    return snapshot;
  }

  transition(_: Snapshot<undefined>, message: Message | typeof STOP, scope: AnyActorScope): Snapshot<undefined> {
    try {
      if (message === STOP) this.#behaviour.stopping?.(scope);
      // XState tells a parent when a child is done. Ours have said so already, in their own words.
      else if (!message.type.startsWith("xstate.")) this.#behaviour.receive(message as Message, scope);
    } catch (error) {
      this.#behaviour.fault(error);
    }
    return message === STOP ? DONE : ACTIVE;
  }
}

/** Starts an XState actor with a mailbox and no state of its own to show: prompts and secrets stay out of snapshots. */
export function startActor<Message extends EventObject>(
  behaviour: Behaviour<Message>,
  options: Parameters<typeof createActor>[1],
): Address<Message> {
  return createActor(new Logic(behaviour), options as never).start() as Address<Message>;
}

/** Stops the actor after the messages that it already has. */
export function stopActor<Message extends EventObject>(actor: Address<Message>): void {
  actor.send(STOP);
}

/** Calls a user's observer. What it throws, now or later, goes to `report` and never to the work it was watching. */
export function shield(observe: () => unknown, report: (error: unknown) => void): void {
  try {
    const result = observe();
    if (result instanceof Promise) result.catch(report);
  } catch (error) {
    report(error);
  }
}
