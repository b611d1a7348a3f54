import { createHash } from "node:crypto";
import * as shapes from "../base/shapes.ts";

const MAX_NAME_CHARS = 64;
const HASH_CHARS = 12;
const LOOKS_HASHED = new RegExp(`_[0-9a-f]{${HASH_CHARS}}$`);

/**
 * A legal name for a source's tool. It depends on nothing but its arguments: were it to depend on the other tools
 * listed, a change among them could send an approved call to a different tool.
 */
export function prefixedName(prefix: string, name: string): string {
  const plain = prefix + name;
  return shapes.name.safeParse(plain).success && !LOOKS_HASHED.test(plain) ? plain : hashedName(plain, prefix);
}

/** `name` made legal, with an ending that sets it apart from every other name, and from the same one of another owner. */
export function hashedName(name: string, owner: string): string {
  const hash = createHash("sha256")
    .update(JSON.stringify([owner, name]))
    .digest("hex");
  return `${name.replace(/[^\w-]/g, "_").slice(0, MAX_NAME_CHARS - HASH_CHARS - 1)}_${hash.slice(0, HASH_CHARS)}`;
}
