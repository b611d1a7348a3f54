import type { AnyActorRef, AnyStateMachine, StateValue } from "xstate";
import { type CallStage, type CallTransition, callMachine, initialCallStage } from "../../machines/call.ts";
import { type Activity, runMachine, type Stage } from "../../machines/run.ts";
import { type TaskStage, type TaskTransition, taskMachine } from "../../machines/task.ts";
import type { ActorView } from "../dispatch/inspector.ts";
import type { Fact } from "../journal/journal.ts";
import type { RunState } from "../journal/run-state.ts";

/**
 * A run's state is the fold of its journal through the machines, which needs no XState actor. An inspector can only
 * draw actors, so where there is one, each machine gets an actor that is sent the very transitions of the fold.
 */
export class MachineViews {
  readonly #view: ActorView;
  readonly #actors = new Map<string, AnyActorRef>();
  /** The calls that had begun when the run came to this process. */
  readonly #calls: Map<string, CallStage>;

  constructor(view: ActorView, stored: Stage, run: RunState) {
    this.#view = view;
    this.#calls = new Map(Array.from(run.calls, ([id, { stage }]) => [id, stage]));
    this.#actorFor("lifecycle", runMachine, stored.value);
  }

  stored({ entry, before, after }: Fact, run: RunState): void {
    if (after !== before) return this.#actors.get("lifecycle")?.send({ type: entry.type });
    if (entry.type === "task.finished") return this.#moveCall(entry.task, "call.finished", false);
    const asked = entry.type === "call.answered" ? run.questions.get(entry.id) : undefined;
    const call = "call" in entry ? entry.call : asked?.fromChild ? undefined : asked?.call;
    if (call !== undefined) this.#moveCall(call, entry.type as CallTransition, true);
  }

  busyWith(activity: Activity): void {
    this.#actors.get("lifecycle")?.send({ type: activity });
  }

  taskMoved(id: string, from: TaskStage, type: TaskTransition): void {
    this.#actorFor(`task ${id}`, taskMachine, from.value).send({ type });
  }

  #moveCall(id: string, type: CallTransition, mayBeNew: boolean): void {
    const from = this.#calls.get(id) ?? (mayBeNew ? initialCallStage : undefined);
    const to = from?.after(type);
    if (!from || !to) return;
    this.#calls.set(id, to);
    this.#actorFor(`call ${id}`, callMachine, from.value).send({ type });
  }

  #actorFor(id: string, machine: AnyStateMachine, value: StateValue): AnyActorRef {
    const actor = this.#actors.get(id) ?? this.#view.machine(id, machine, value);
    this.#actors.set(id, actor);
    return actor;
  }
}
