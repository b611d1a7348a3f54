import { email, ip } from "./addresses.ts";
import { judge } from "./judge.ts";
import { moderation } from "./moderation.ts";
import { card, iban } from "./payment.ts";
import { phone } from "./phone.ts";
import { secrets } from "./secrets.ts";
import { words } from "./words.ts";

/** The built-in rules. One that needs a library loads it when it is made. */
export const rules = Object.freeze({ email, phone, card, iban, ip, secrets, words, moderation, judge });
