import { type LogAddress, SharedLog, type StoreConnection } from "../../../actors/index.ts";

interface Titled {
  readonly type: "session.titled";
  readonly title: string;
}

class Title {
  text: string | undefined;

  apply({ title }: Titled): void {
    this.text = title;
  }
}

/** The title that a session has been given. It has a log of its own, so that a list of sessions reads no turns. */
export function titleLog(store: StoreConnection, session: LogAddress): SharedLog<Titled, Title> {
  return new SharedLog(store, { ...session, key: [...session.key.slice(0, 1), "title"] }, () => new Title());
}
