import type { ActorView } from "./inspector.ts";

export interface Behaviour<Message> {
  /** Called for one message at a time, in the order sent. */
  receive(message: Message): void;
  /** Called with whatever `receive` throws. The actor goes on with its next message. */
  fault(error: unknown): void;
}

interface Envelope<Message> {
  readonly message: Message;
  next: Envelope<Message> | undefined;
}

/** A behaviour's mailbox. A message is received at once, unless another is being received: then it waits its turn. */
export class Actor<Message extends { readonly type: string }> {
  /** Only where there is an inspector. */
  readonly view: ActorView | undefined;
  readonly #behaviour: Behaviour<Message>;
  /** Nothing while the actor is idle. */
  #last: Envelope<Message> | undefined;
  #isStopped = false;

  constructor(behaviour: Behaviour<Message>, view: ActorView | undefined) {
    this.#behaviour = behaviour;
    this.view = view;
  }

  send(message: Message): void {
    if (this.#isStopped) return;
    const envelope = { message, next: undefined };
    const before = this.#last;
    this.#last = envelope;
    if (before) before.next = envelope;
    this.view?.show(message);
    if (!before) this.#deliver(envelope);
  }

  /** It receives the messages that it has already, and no later ones. */
  stop(): void {
    this.#isStopped = true;
    this.view?.stop();
  }

  #deliver(first: Envelope<Message>): void {
    for (let envelope: Envelope<Message> | undefined = first; envelope; envelope = envelope.next) {
      try {
        this.#behaviour.receive(envelope.message);
      } catch (error) {
        this.#behaviour.fault(error);
      }
    }
    this.#last = undefined;
  }
}
