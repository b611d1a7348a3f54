import { fileURLToPath } from "node:url";

/** The demo runs the very file that it tells users to try on a real model. */
export const DESK_FILE = fileURLToPath(new URL("../../../../../examples/refund-desk.ts", import.meta.url));

export const REQUEST = "Order 7 arrived broken. Please refund it.";

/** What a desk process tells the demo: a line to show, or that the money has just moved. */
export type Report = { readonly line: string } | { readonly paid: true };
