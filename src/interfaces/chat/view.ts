import { isSettledByRuntime, type Pending, type Run, type RunEvent, type RunState } from "../../../actors/index.ts";
import { unless } from "../../../machines/error.ts";
import { codec } from "../../base/codec.ts";
import { isUnderPolicies } from "../../features/safety/redaction.ts";
import type { ToolCall } from "../../models/model.ts";
import { parseArguments } from "../../pipeline/conversation.ts";
import { ChatAnswer } from "./answer.ts";
import { GrowingText } from "./draft.ts";
import { successorOf, turnOfCall } from "./journal.ts";
import {
  type AgentWork,
  type AnswerListener,
  type CallPart,
  type ChatPart,
  type DataPart,
  idWithin,
  isQuestion,
  questionIdOf,
  takesOutput,
  type WaitingCalls,
} from "./parts.ts";
import { Speaker } from "./speaker.ts";

const UNFINISHED = "The run ended before this call had a result.";

type EventOf<Type extends RunEvent["type"]> = Extract<RunEvent, { type: Type }>;

export interface ViewSource {
  stateOf(runId: string): Promise<RunState>;
  /** Whether the agent has an `outputSchema`. */
  isStructured(agent: string): boolean;
}

/** A descendant, with the part of the child that it is under. */
interface SubAgent {
  readonly work: AgentWork;
  readonly part: DataPart;
  writing?: GrowingText | undefined;
}

/** Folds a run's events, from its first, into the parts of its answer: the same live, resumed and from history. */
export class AnswerView {
  /** As of the latest pause or ending that has been heard. */
  run: Run | undefined;
  readonly #answer: ChatAnswer;
  readonly #source: ViewSource;
  #speaker: Speaker;
  /** The run that the speaker has handed over to, until it speaks itself. One in another service never does. */
  #successor: string | undefined;
  /** A child's own words have not been through the root's policies. */
  #isGuarded: boolean;
  /** By the run that makes the call and its id there. */
  readonly #calls = new Map<string, CallPart>();
  /** By pending id. `endsWithAnswer`: no call will finish for it, as for a graph's approval. */
  readonly #questions = new Map<string, { part: CallPart; endsWithAnswer: boolean }>();
  /** By pending id: the root's own calls that wait for their output or input. */
  readonly #handedOut = new Map<string, EventOf<"tool.waiting">>();
  readonly #agents = new Map<string, SubAgent>();
  readonly #tasks = new Map<string, DataPart>();

  constructor(state: RunState, source: ViewSource, listener?: AnswerListener) {
    this.#answer = new ChatAnswer(state.id, listener);
    this.#source = source;
    this.#speaker = this.#speakerFor(state);
    this.#isGuarded = isUnderPolicies(state);
  }

  get parts(): readonly ChatPart[] {
    return this.#answer.parts;
  }

  /** Gives a promise only if it must read a journal first, which a delta seldom needs. */
  hear(event: RunEvent): Promise<void> | undefined {
    const { state } = this.#speaker;
    if (event.runId === this.#successor && event.type === "run.status") return this.#handOver(event);
    if (event.type === "tool.waiting" && event.runId !== state.id && !isSettledByRuntime(event.pending))
      return this.#askInOrder(event);
    const isStale =
      event.type === "run.settled"
        ? event.run.status === "SUCCEEDED" && !state.standing.stage.final
        : event.runId === state.id && this.#speaker.lacks(event);
    return isStale ? this.#reread(event) : void this.#apply(event);
  }

  waiting({ pending }: Run): WaitingCalls {
    return new Map(pending.map((item) => [item, this.#questions.get(item.id)?.part]));
  }

  async #reread(event: RunEvent): Promise<void> {
    const state = await this.#source.stateOf(this.#speaker.state.id);
    this.#speaker.state = state;
    this.#isGuarded ||= isUnderPolicies(state);
    this.#apply(event);
  }

  async #handOver(event: RunEvent): Promise<void> {
    const state =
      !this.#isGuarded && (await this.#source.stateOf(event.runId).catch(unless("UNKNOWN_RUN", "RUN_PRUNED")));
    if (state) {
      this.#speaker = this.#speakerFor(state);
      this.#successor = undefined;
    }
    this.#apply(event);
  }

  #speakerFor(state: RunState): Speaker {
    return new Speaker(state, this.#answer, this.#source.isStructured(state.created.agent));
  }

  #apply(event: RunEvent): void {
    this.#answer.at = event.at ?? this.#answer.at;
    const isRoots = event.runId === this.#answer.runId;
    // A run that has handed over only repeats its successor.
    if (event.runId === this.#speaker.state.id && this.#successor === undefined) {
      const said = this.#speaker.hear(event);
      if (said && isRoots) this.#addCalls(said.turn, said.reply.toolCalls);
      if (said) this.#answer.isStepOpen = false;
      if (event.type === "child.started" && event.childId === successorOf(this.#speaker.state))
        this.#successor = event.childId;
    }
    if (isRoots) this.#followRoot(event);
    else this.#followChild(event);
  }

  #followRoot(event: RunEvent): void {
    switch (event.type) {
      case "task.started":
      case "task.finished":
        return this.#followTask(event);
      case "child.started":
        return this.#addAgent(event);
      case "run.status":
        return event.status === "PAUSED" ? this.#bringForward() : undefined;
      case "run.settled":
        this.run = event.run;
        return event.run.status === "PAUSED" ? undefined : this.#finish(event.run);
      default:
        if (event.type === "tool.started" && !this.#calls.has(idWithin(event.runId, event.callId)))
          this.#addCall(idWithin(event.runId, event.callId), event.tool, event.args);
        this.#followCall(event);
    }
  }

  #followCall(event: RunEvent): void {
    const part = "callId" in event ? this.#calls.get(idWithin(event.runId, event.callId)) : undefined;
    if (event.type === "tool.waiting") this.#ask(event, part);
    else if (event.type === "tool.progress") {
      const { runId, callId, tool, message, done, total } = event;
      this.#answer.listener?.progressed?.({ toolCallId: idWithin(runId, callId), tool, message, done, total });
    } else if (event.type === "tool.answered") {
      this.#handedOut.delete(event.pendingId);
      const asked = this.#questions.get(event.pendingId);
      const approve = (event.answer as { approve?: boolean } | undefined)?.approve;
      if (asked?.part.approvalId === event.pendingId && approve) asked.part.isApproved = true;
      if (asked?.endsWithAnswer)
        this.#answer.update(asked.part, { status: approve === false ? "denied" : "succeeded", output: event.answer });
    } else if (part && event.type === "tool.started")
      this.#answer.update(part, { status: "running", input: event.args, isApproved: "approvalId" in part });
    else if (part && event.type === "tool.finished") {
      this.#answer.update(part, { status: event.isError ? failureOf(part) : "succeeded", output: event.result });
    }
  }

  /** A question from a child, a task or a function gets a part and a step of its own. */
  #ask(event: EventOf<"tool.waiting">, known: CallPart | undefined, mustMove = false): void {
    const { runId, callId, pending } = event;
    if (isSettledByRuntime(pending)) return;
    const isModels = turnOfCall(callId) !== undefined;
    const isOwn = isModels && runId === this.#answer.runId;
    let part = known;
    if (mustMove || (isModels && !isOwn)) {
      if (part) this.#answer.update(part, { status: "moved", output: null });
      part = this.#partFor(pending);
      this.#calls.set(idWithin(runId, callId), part);
    } else if (!part || !isOwn || part.tool !== pending.tool) part = this.#partFor(pending);
    else if (takesOutput(pending)) this.#handedOut.set(pending.id, event);
    this.#questions.set(pending.id, { part, endsWithAnswer: part !== this.#calls.get(idWithin(runId, callId)) });
    part.pendingId = pending.id;
    // Whatever is asked after an approval, such as an external call's result, means that it was given.
    part.isApproved = "approvalId" in part;
    this.#answer.update(
      part,
      pending.kind === "approval" ? { status: "waiting", approvalId: pending.id } : { status: "asked" },
    );
  }

  /** Moves the root's own calls that the client must answer to the step that others' questions have begun. */
  #bringForward(): void {
    const { step } = this.parts.findLast((part) => part.type === "call") ?? {};
    for (const [id, event] of this.#handedOut) {
      const { part } = this.#questions.get(id) ?? {};
      if (!part || (part.step === step && !isQuestion(part))) continue;
      this.#handedOut.delete(id);
      this.#ask(event, part, true);
    }
  }

  /** Children that work side by side are heard in any order, so their questions stand as the root has them. */
  async #askInOrder(event: EventOf<"tool.waiting">): Promise<void> {
    const { questions } = await this.#source.stateOf(this.#answer.runId);
    for (const { question, fromChild } of questions.has(event.pending.id) ? questions.values() : []) {
      if (question.id === event.pending.id) break;
      if (fromChild && !isSettledByRuntime(question)) this.#partFor({ ...question, args: codec.decode(question.args) });
    }
    this.#apply(event);
  }

  #partFor({ id, tool, args }: Pick<Pending, "id" | "tool" | "args">): CallPart {
    const partId = questionIdOf(this.#answer.runId, id);
    const known = this.#calls.get(partId);
    if (known) return known;
    const last = this.parts.findLast(({ type }) => type !== "agent" && type !== "task");
    this.#answer.isStepOpen ||= last?.type === "call" && isQuestion(last);
    return this.#addCall(partId, tool, args);
  }

  #addCalls(turn: number, calls: readonly ToolCall[]): void {
    for (const [index, call] of calls.entries()) {
      this.#addCall(idWithin(this.#answer.runId, `${turn}.${index + 1}`), call.name, parseArguments(call).args);
      this.#answer.isStepOpen = true;
    }
  }

  #addCall(id: string, tool: string, input: unknown): CallPart {
    const part: CallPart = { type: "call", id, step: this.#answer.openStep(), tool, input, status: "asked" };
    this.#calls.set(id, part);
    this.#answer.add(part);
    this.#answer.isStepOpen = false;
    return part;
  }

  #finish(run: Run): void {
    for (const part of new Set(this.#calls.values()))
      if (!("output" in part)) this.#answer.update(part, { status: failureOf(part), output: UNFINISHED });
    for (const child of this.#agents.values()) if (child.writing) this.#change(child);
    if (run.status !== "SUCCEEDED") return this.#speaker.draft.retract(["reasoning", "text", "output"], run);
    this.#speaker.showAnswer(run.output);
    for (const [index, source] of (run.sources ?? []).entries())
      this.#answer.add({ type: "source", id: idWithin(run.id, `source:${index}`), source });
  }

  #followTask(event: EventOf<"task.started" | "task.finished">): void {
    const data = { task: event.task, status: event.type === "task.started" ? "RUNNING" : event.status };
    const known = this.#tasks.get(event.task);
    if (known) return this.#answer.update(known, { data });
    const part: DataPart = { type: "task", id: idWithin(event.runId, `task:${event.task}`), data };
    this.#tasks.set(event.task, part);
    this.#answer.add(part);
  }

  #addAgent({ runId, childId, agent }: EventOf<"child.started">): void {
    if (this.#agents.has(childId)) return;
    const work: AgentWork = { runId: childId, agent, status: "PENDING", calls: {}, agents: [] };
    const parent = this.#agents.get(runId);
    const part = parent?.part ?? { type: "agent", id: idWithin(runId, `agent:${childId}`), data: work };
    this.#agents.set(childId, { work, part });
    if (parent) parent.work.agents.push(work);
    else this.#answer.add(part);
  }

  #followChild(event: RunEvent): void {
    const child = this.#agents.get(event.runId);
    if (!child) return;
    this.#followCall(event);
    const { work, part } = child;
    if (event.type === "text.delta") {
      if (this.#isGuarded || event.runId === this.#speaker.state.id) return;
      child.writing ??= new GrowingText();
      if (!child.writing.add(event.text)) return;
      work.text = child.writing.text;
      return this.#answer.listener?.changed(part);
    }
    if (event.type === "child.started") this.#addAgent(event);
    else if (event.type === "run.status") work.status = event.status;
    else if (event.type === "tool.started") work.calls[event.callId] = { tool: event.tool, input: event.args };
    else if (event.type === "tool.finished") {
      const { callId, tool, result: output, isError } = event;
      work.calls[callId] = { ...work.calls[callId], tool, output, isError };
    } else if (event.type !== "text.reset") return;
    this.#change(child);
  }

  /** It has moved on from what it was writing. */
  #change(child: SubAgent): void {
    child.writing = child.work.text = undefined;
    this.#answer.listener?.changed(child.part);
  }
}

/** A call that ends while it waits for approval is denied, whether or not anyone said so. Policies withhold the answer. */
function failureOf({ status, isApproved }: CallPart): CallPart["status"] {
  return status === "waiting" && !isApproved ? "denied" : "failed";
}
