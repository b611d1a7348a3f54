/** What work returns when it cannot go on until a question is answered. */
export const WAITING: unique symbol = Symbol.for("troupe.waiting");
export type Waiting = typeof WAITING;
