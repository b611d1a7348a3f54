import { messageOf } from "../../../machines/error.ts";
import { eraseExpiredAnswers, Forget, type ForgetParts } from "./forget.ts";

/** Applies `retentionMs` and the cache's time to live, now and every `pruneIntervalMs`. Gives a way to stop. */
export function pruneRegularly(parts: ForgetParts): () => void {
  const { settings, supervisor } = parts;
  let timer: NodeJS.Timeout | undefined;
  let isStopped = false;

  async function round(): Promise<void> {
    try {
      if (settings.retentionMs === null) await eraseExpiredAnswers(supervisor.store);
      else {
        const { deleted, kept } = await new Forget(parts).old();
        supervisor.log.info({ deleted: deleted.length, kept: kept.length }, "old runs pruned");
      }
    } catch (error) {
      // A round that the closing of the store cuts short is finished by the next runtime.
      if (!isStopped) supervisor.log.warn({ error: messageOf(error) }, "pruning failed, and will be tried again");
    }
    if (!isStopped) timer = setTimeout(round, settings.pruneIntervalMs).unref();
  }

  timer = setTimeout(round).unref();
  return () => {
    isStopped = true;
    clearTimeout(timer);
  };
}
