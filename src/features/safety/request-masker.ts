import type { Message, ModelRequest } from "../../models/model.ts";
import { mapMessages } from "./texts.ts";
import { lowerAscii, type Vault } from "./vault.ts";

/** Looking for this many values in a text costs about as much as masking it again. */
const MAX_SEARCHES = 32;

/** A message as it was last sent. Each request of a long loop holds the same ones again. */
interface Masked {
  readonly message: Message;
  /** All the text of the original, in lower case. */
  readonly lower: string;
  /** How many of the vault's values it has been checked against. */
  values: number;
}

/** Masks each request as it is sent: instructions, a summary or an earlier turn may hold a value that was anonymized later. */
export function requestMasker(vault: Vault): (request: ModelRequest) => ModelRequest {
  const known = new WeakMap<Message, Masked>();
  const maskOnce = (message: Message): Message => {
    const last = known.get(message);
    if (last && isStillRight(last, vault)) return last.message;
    const masked = mask(message, vault);
    known.set(message, masked);
    return masked.message;
  };
  return (request) => (vault.isEmpty ? request : { ...request, messages: request.messages.map(maskOnce) });
}

function isStillRight(masked: Masked, { lowerCaseValues }: Vault): boolean {
  if (lowerCaseValues.length - masked.values > MAX_SEARCHES) return false;
  for (; masked.values < lowerCaseValues.length; masked.values++) {
    if (masked.lower.includes(lowerCaseValues[masked.values] as string)) return false;
  }
  return true;
}

function mask(original: Message, vault: Vault): Masked {
  const values = vault.lowerCaseValues.length;
  let texts = "";
  const [message] = mapMessages([original], (text) => {
    texts += text;
    return vault.maskText(text);
  });
  return { message: message as Message, lower: lowerAscii(texts), values };
}
