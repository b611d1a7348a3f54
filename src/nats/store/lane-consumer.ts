import type { Link } from "./link.ts";
import { ensureConsumer, isNotFound } from "./setup.ts";

/** The consumer through which all workers read one agent's runs in one band, such as `normal.desk`. */
export class LaneConsumer {
  readonly name: string;
  readonly subject: string;
  readonly #link: Link;
  #seemedStuck = false;

  constructor(link: Link, band: string, agent: string) {
    this.#link = link;
    this.name = `${band}_${agent}`;
    this.subject = `${link.layout.prefix}.work.${band}.${agent}`;
  }

  ensure(): Promise<unknown> {
    return ensureConsumer(this.#link, this.#link.layout.work, this.name, { filter_subject: this.subject });
  }

  /**
   * When all of a cluster's servers have crashed, a consumer can come back ahead of its stream, and never deliver the
   * wake-ups in between. A new one delivers all that the stream holds, and a wake-up that comes twice does no harm.
   */
  async mendIfStuck(stored: number): Promise<void> {
    const isStuck = stored > 0 && (await this.#isIdle());
    const wasStuck = this.#seemedStuck;
    // Only on a second look, since the stream's count may be a moment old.
    this.#seemedStuck = isStuck && !wasStuck;
    if (!isStuck || !wasStuck) return;
    const { manager, layout, log } = this.#link;
    log.warn({ consumer: this.name, stored }, "a consumer does not deliver its queue, and is made anew");
    await manager.consumers.delete(layout.work, this.name).catch(unlessNotFound);
    await this.ensure();
  }

  /** One that is missing is idle too: a worker may have died while it was making it anew. */
  async #isIdle(): Promise<boolean> {
    const info = await this.#link.manager.consumers.info(this.#link.layout.work, this.name).catch(unlessNotFound);
    return !info || info.num_pending + info.num_ack_pending === 0;
  }
}

function unlessNotFound(error: unknown): undefined {
  if (!isNotFound(error)) throw error;
}
