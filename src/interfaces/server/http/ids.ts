import type { Whose } from "../../../../actors/index.ts";
import { digestOf } from "../../../base/digest.ts";

/** A part of a run's id that stands for a value. */
export function hexDigestOf(value: unknown): string {
  return Buffer.from(digestOf(value), "base64url").toString("hex", 0, 12);
}

/** The run id for an `Idempotency-Key`. No user can choose an id of this form, so nobody else can take it first. */
export function idForKey({ tenantId, userId }: Whose, headers: Headers): string | undefined {
  const key = headers.get("idempotency-key");
  return key ? `run_${hexDigestOf([tenantId, userId, key])}` : undefined;
}
