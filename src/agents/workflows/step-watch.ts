import { TroupeError } from "../../../machines/error.ts";
import type { ToolContext } from "../../tools/tool.ts";

type StepWork = (context: ToolContext) => unknown;

/** The name of the frame in which a step's function is awaited. It is a string, so that minifiers leave it. */
const FRAME = "inside a workflow's step";

/**
 * Tells whether the caller is within one of a walk's steps, by its async stack. On Node 20 an AsyncLocalStorage would
 * slow every promise in the process.
 */
export class StepWatch {
  #running = 0;

  get isInside(): boolean {
    return this.#running > 0 && new Error().stack?.includes(FRAME) === true;
  }

  over(name: string, work: StepWork): StepWork {
    if (typeof work !== "function") throw new TroupeError("INVALID_OPTION", `Step "${name}" needs a function to run.`);
    return (context) => this[FRAME](work, context);
  }

  async [FRAME](work: StepWork, context: ToolContext): Promise<unknown> {
    this.#running++;
    try {
      return await work(context);
    } finally {
      this.#running--;
    }
  }
}
