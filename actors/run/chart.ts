import { type AnyActorRef, type AnyActorScope, createActor } from "xstate";
import { type Activity, runMachine, type Stage, type Transition } from "../../machines/run.ts";
import type { Parent } from "../dispatch/actor.ts";

const ENDINGS: Readonly<Record<string, Transition["type"]>> = {
  SUCCEEDED: "run.succeeded",
  FAILED: "run.failed",
  CANCELLED: "run.cancelled",
  TIMEOUT: "run.expired",
};

/** A run's lifecycle is the fold of its journal. An inspector wants an actor to draw, so it gets one that follows. */
export class Chart {
  readonly #actor: AnyActorRef;

  constructor(stage: Stage, parent: Parent, work: { onActivity: ((activity: Activity) => void) | undefined }) {
    const snapshot = runMachine.resolveState({ value: stage.value });
    this.#actor = createActor(runMachine, { id: "lifecycle", parent, snapshot }).start();
    work.onActivity = (activity) => this.show(activity);
  }

  show(type: Transition["type"] | Activity): void {
    this.#actor.send({ type });
  }

  settle(stage: Stage): void {
    this.show(ENDINGS[stage.name] ?? "run.paused");
  }

  stop(parent: AnyActorScope): void {
    parent.stopChild(this.#actor);
  }
}
