import { z } from "zod";
import type { Run, Supervisor, Whose } from "../../../actors/index.ts";
import { TroupeError } from "../../../machines/error.ts";
import * as shapes from "../../base/shapes.ts";
import { validate } from "../../base/validate.ts";
import type { MemoryBank } from "./bank.ts";
import { HANDOVER_KEY } from "./handover.ts";
import {
  fieldSchema,
  idOf,
  kindOf,
  MEMORY_KINDS,
  type Memory,
  type MemoryKind,
  type MemoryWrite,
  textSchema,
} from "./memory.ts";
import type { MemoryService } from "./service.ts";

/** Whose memory a call is about. With no `userId`, it is what all of the agent's users in the tenant share. */
export interface MemoryOwner extends Whose {
  readonly agent: { readonly name: string } | string;
}

export interface NewMemory {
  readonly text: string;
  /** `profile` with a `field`, otherwise `memory`. What all users share must be called `culture`. */
  readonly kind?: MemoryKind;
  readonly field?: string;
}

const ownerSchema = z.strictObject({
  agent: z.union([z.string(), shapes.runnable], "must be an agent or its name"),
  tenantId: shapes.identifier.optional(),
  userId: shapes.identifier.optional(),
});

const newMemorySchema = z
  .strictObject({ text: textSchema, kind: z.enum(MEMORY_KINDS).optional(), field: fieldSchema.optional() })
  .refine(
    ({ kind, field }) => kind === undefined || (kind === "profile") === (field !== undefined),
    'the kind "profile", and no other, has a field',
  );

const searchSchema = z.strictObject({ query: z.string(), limit: shapes.count.optional() });

/** `runtime.memory`. Code is trusted: what it adds is neither evaluated nor put up for approval. */
export class MemoryApi {
  readonly #service: MemoryService;
  readonly #supervisor: Supervisor;
  readonly #checkOpen: () => void;

  /** @internal */
  constructor(service: MemoryService, supervisor: Supervisor, checkOpen: () => void) {
    this.#service = service;
    this.#supervisor = supervisor;
    this.#checkOpen = checkOpen;
  }

  /** A user's profile and then their other memories, or with no `userId` the agent's culture. */
  async list(owner: MemoryOwner): Promise<Memory[]> {
    return this.#bankOf(owner).list();
  }

  /** The user's memories and the agent's culture that match, best first. `limit` is the agent's `topK` by default. */
  async search(owner: MemoryOwner, query: string, options: { limit?: number } = {}): Promise<Memory[]> {
    const { limit } = validate(searchSchema, { ...options, query }, "INVALID_OPTION", "memory.search");
    return this.#bankOf(owner).search(query, { limit });
  }

  /** The same words merge with a memory that has them, and a field replaces its old value. */
  async add(owner: MemoryOwner, given: NewMemory): Promise<Memory> {
    const bank = this.#bankOf(owner);
    const checked = validate(newMemorySchema, given, "INVALID_OPTION", "memory.add");
    const memory = { ...checked, kind: checked.kind ?? (checked.field === undefined ? "memory" : "profile") };
    checkOwner(owner, memory.kind, "memory.add");
    if (!bank.has(memory.kind))
      throw new TroupeError("INVALID_OPTION", `memory.add: the agent's \`memory\` has "${memory.kind}" switched off.`);
    const from = { at: new Date().toISOString() };
    this.#announce(await bank.keep({ memory, replaces: [] }, from));
    return { id: idOf(memory), ...memory, ...from };
  }

  /** Erases a memory, and says whether there was one. */
  async delete(owner: MemoryOwner, id: string): Promise<boolean> {
    const bank = this.#bankOf(owner);
    const kind = kindOf(validate(z.string(), id, "INVALID_OPTION", "The memory's id"));
    if (kind) checkOwner(owner, kind, "memory.delete");
    const writes = await bank.erase([id]);
    this.#announce(writes);
    return writes.length > 0;
  }

  /** Waits for a run and then for its follow-up, and gives that once it ends or pauses. With nothing to keep there is none. */
  async settled(id: string): Promise<Run | undefined> {
    this.#checkOpen();
    const { executor } = this.#supervisor;
    await executor.wait({ id: validate(shapes.runId, id, "INVALID_OPTION", "The run's id"), isLocal: true });
    const source = await this.#supervisor.storedState(id);
    const followUp =
      source.standing.stage.name === "SUCCEEDED" ? source.records.get(HANDOVER_KEY)?.followUp : undefined;
    return followUp === undefined ? undefined : executor.wait({ id: followUp, isLocal: true });
  }

  #bankOf(owner: MemoryOwner): MemoryBank {
    this.#checkOpen();
    validate(ownerSchema, owner, "INVALID_OPTION", "The memory's owner");
    const { agent } = owner;
    return this.#service.bankOf(typeof agent === "string" ? agent : agent.name, owner);
  }

  /** These writes belong to no run, so only listeners hear of them. */
  #announce(writes: readonly MemoryWrite[]): void {
    this.#supervisor.bus.live(
      writes.map((write) => ({ type: "memory.written", runId: "", path: [write.agent], ...write })),
    );
  }
}

/** Neither a `userId` left out by mistake nor one user's call may change what all users share. */
function checkOwner({ userId }: MemoryOwner, kind: MemoryKind, what: string): void {
  if ((kind === "culture") === (userId === undefined)) return;
  const rule = kind === "culture" ? "is shared by all users, so give no userId" : "is personal, so it needs a userId";
  throw new TroupeError("INVALID_OPTION", `${what}: the kind "${kind}" ${rule}.`);
}
