import { isSettled } from "../../machines/run.ts";
import type { Stoppable } from "../dispatch/limit.ts";
import type { Fact, Journal } from "../journal/journal.ts";
import type { RunState } from "../journal/run-state.ts";
import { type LogAddress, logIdOf, type Whose } from "../journal/shared-log.ts";
import { Mailbox, type MailboxHost } from "./mailbox.ts";
import type { SessionLog } from "./session-state.ts";

/** How many sessions are kept folded in memory. Another is read again when it is next used. */
const MAX_SESSIONS_KEPT = 1000;

export interface SessionKey extends Whose {
  readonly sessionId: string;
}

export function sessionAddress({ tenantId, userId, sessionId }: SessionKey): LogAddress {
  return { kind: "session", tenantId, userId, key: [sessionId] };
}

/** The mailboxes of the sessions that this process has used lately. */
export class Sessions {
  readonly #writing = new Set<Promise<unknown>>();
  readonly #entering = new Map<string, Promise<unknown>>();
  readonly #host: MailboxHost;
  readonly #mailboxes = new Map<string, Mailbox>();

  constructor(host: MailboxHost) {
    this.#host = host;
  }

  mailboxOf(key: SessionKey): Mailbox {
    const address = sessionAddress(key);
    const id = logIdOf(address);
    const mailbox = this.#mailboxes.get(id) ?? new Mailbox(address, this.#host);
    this.#mailboxes.delete(id);
    this.#mailboxes.set(id, mailbox);
    if (this.#mailboxes.size > MAX_SESSIONS_KEPT) this.#mailboxes.delete(this.#mailboxes.keys().next().value as string);
    return mailbox;
  }

  /** Gives a run that is stored for another process its place now, so that turns keep the order of their calls. */
  enter(journal: Journal): void {
    // Whoever claims the run does it again.
    this.#admit(this.#mailboxFor(journal.state), journal, false).catch(() => {});
  }

  /** Resolves once a run that began here has its place, or is left to take it later. */
  entered(id: string): Promise<unknown> | undefined {
    return this.#entering.get(id);
  }

  /** Brings a run to the front of its session's queue, unless it stops first. A failure stops it as a failed write does. */
  async awaitTurn(journal: Journal, waiter: Stoppable): Promise<SessionLog> {
    const mailbox = this.#mailboxFor(journal.state);
    await this.#admit(mailbox, journal, true);
    await journal.guard(mailbox.turnOf(journal.state, waiter));
    return mailbox.log;
  }

  /** Hears each fact that this process stores of a turn. */
  tell({ before, after }: Fact, run: RunState): void {
    if (after === before || !isSettled(after) || after.name === "REJECTED") return;
    const written = this.#mailboxFor(run).settled(run);
    this.#writing.add(written);
    void written.then(() => this.#writing.delete(written));
  }

  /** Resolves once the places and turns that are being written have been. */
  async written(): Promise<void> {
    await Promise.all(this.#entering.values());
    await Promise.all(this.#writing);
  }

  #mailboxFor({ created }: RunState): Mailbox {
    return this.mailboxOf(created as SessionKey);
  }

  #admit(mailbox: Mailbox, journal: Journal, isOwner: boolean): Promise<void> {
    const { id } = journal.state;
    const admitted = mailbox.admit(journal, isOwner);
    const forget = (): boolean => this.#entering.get(id) === over && this.#entering.delete(id);
    const over: Promise<unknown> = admitted.then(forget, forget);
    this.#entering.set(id, over);
    return admitted;
  }
}
