import { z } from "zod";
import { type Created, digestOfName, type Limit, type Run } from "../../../actors/index.ts";
import { TroupeError, toTroupeError } from "../../../machines/error.ts";
import { codec } from "../../base/codec.ts";
import * as shapes from "../../base/shapes.ts";
import { validate } from "../../base/validate.ts";

/** What is known of a root run before it starts. */
export type LimitedRun = Pick<Run, "id" | "agent" | "tenantId" | "userId" | "sessionId" | "metadata"> & {
  readonly input: unknown;
};

/** Gives the limits that a root run must stay within. */
export type LimitsOf = (run: LimitedRun) => readonly Limit[] | undefined;

/** Each costs the run an append when it starts. */
const MAX_LIMITS = 16;
const MAX_KEY_LENGTH = 1000;

const limitsSchema = z
  .array(z.strictObject({ key: z.string().min(1).max(MAX_KEY_LENGTH), running: shapes.count }), {
    error: 'must give a list at once, such as [{ key: "tenant:acme", running: 4 }]',
  })
  .max(MAX_LIMITS)
  .optional();

/** A run's limits as they are stored: sorted, the lowest for each key, and with digests for keys, which may name a person. */
export function limitsFor(id: string, created: Created, limitsOf: LimitsOf): Limit[] | undefined {
  const { agent, tenantId, userId, sessionId } = created;
  const metadata = codec.decode(created.metadata) as Run["metadata"];
  let given: unknown;
  try {
    given = limitsOf({ id, agent, tenantId, userId, sessionId, metadata, input: codec.decode(created.input) });
  } catch (error) {
    throw toTroupeError(error, "INVALID_OPTION", `\`limits\` threw, so no run of "${agent}" was started`);
  }
  if (given instanceof Promise) {
    given.catch(() => {});
    throw new TroupeError("INVALID_OPTION", "`limits` gave a promise. It must give its list at once: drop `async`.");
  }
  const limits = validate(limitsSchema, given, "INVALID_OPTION", "What `limits` gave");
  if (!limits?.length) return undefined;
  const lowest = new Map(
    limits.sort((a, b) => b.running - a.running).map(({ key, running }) => [digestOfName(key), running]),
  );
  return Array.from(lowest, ([key, running]) => ({ key, running })).sort((a, b) => (a.key < b.key ? -1 : 1));
}
