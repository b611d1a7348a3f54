import { isDeepStrictEqual } from "node:util";
import { parse as parsePartialJson } from "partial-json";
import type { Pending, Run, RunEvent, RunState } from "../../../actors/index.ts";
import { isUnderPolicies } from "../../features/safety/redaction.ts";
import { parseArguments } from "../../pipeline/conversation.ts";
import { countReplies, mayBeReplying, replyOf, turnOfCall } from "./journal.ts";
import {
  type AgentWork,
  type AnswerListener,
  type CallPart,
  type ChatPart,
  type DataPart,
  idWithin,
  type WordsPart,
} from "./parts.ts";

/** Growing output is parsed and sent whole, so it waits to grow by this share, and the cost stays linear. */
const OUTPUT_GROWTH = 1.1;

const UNFINISHED = "The run ended before this call had a result.";

type EventOf<Type extends RunEvent["type"]> = Extract<RunEvent, { type: Type }>;

export interface ViewOptions {
  /** The model's text is JSON, and is shown as output that grows. */
  readonly isStructured?: boolean | undefined;
  /** The events are heard from the moment that the run starts. */
  readonly isFromStart?: boolean | undefined;
  readonly listener?: AnswerListener;
}

/** What has been heard of the reply that the model is writing. */
interface Draft {
  text?: WordsPart | undefined;
  reasoning?: WordsPart | undefined;
  output?: DataPart | undefined;
  json: string;
  parsedLength: number;
}

/**
 * Folds a run's events, from its first, into the parts of its answer. Deltas are only a draft: each reply is checked
 * against the journal once it is stored, so a live reader, a late one and history all end with the same parts.
 */
export class AnswerView {
  readonly parts: ChatPart[] = [];
  /** A fold of the journal. Replace it with a newer one before applying an event that it `lacks`. */
  state: RunState;
  /** As of the latest pause or ending that has been heard. */
  run: Run | undefined;
  readonly #listener: AnswerListener | undefined;
  readonly #isStructured: boolean;
  /** By the run that makes the call and its id there. */
  readonly #calls = new Map<string, CallPart>();
  /** By pending id. `endsWithAnswer`: no call will finish for it, as for a graph's approval. */
  readonly #questions = new Map<string, { part: CallPart; endsWithAnswer: boolean }>();
  /** Each descendant, with the part of the child that it is under. */
  readonly #agents = new Map<string, { work: AgentWork; part: DataPart }>();
  readonly #tasks = new Map<string, DataPart>();
  #draft: Draft = { json: "", parsedLength: 0 };
  #steps = 0;
  #outputs = 0;
  #isStepOpen = false;
  /** The latest turn of the loop whose calls are shown. */
  #turn = 0;
  /** Reasoning cannot be caught up on, so up to this turn it is taken whole from the journal. */
  readonly #lastTurnMissed: number;
  /** A model has replied since the latest delta or call, so the next delta may be an answer that was held back. */
  #hasReplied = false;
  /** Texts that came from the journal. A late reader's first delta may have them again. */
  #unheard: string[] = [];

  constructor(state: RunState, { isStructured = false, isFromStart, listener }: ViewOptions = {}) {
    this.state = state;
    this.#listener = listener;
    this.#isStructured = isStructured;
    this.#lastTurnMissed = isFromStart || !mayBeReplying(state) ? 0 : countReplies(state) + 1;
  }

  lacks(event: RunEvent): boolean {
    const { state } = this;
    if (event.type === "text.delta") return this.#hasReplied && event.runId === state.id;
    if (event.id === undefined || state.standing.stage.final) return false;
    if (event.type === "run.settled") return event.run.status === "SUCCEEDED";
    const turn = "callId" in event ? turnOfCall(event.callId) : undefined;
    return turn !== undefined && turn > this.#turn && !replyOf(state, turn)?.toolCalls.length;
  }

  apply(event: RunEvent): void {
    if (event.runId !== this.state.id) this.#followChild(event);
    else if (event.type === "text.delta") this.#hearText(event.text);
    else this.#followRoot(event);
  }

  /** The call that each of the run's pending items holds up. */
  waiting({ pending }: Run): Map<Pending, CallPart | undefined> {
    return new Map(pending.map((item) => [item, this.#questions.get(item.id)?.part]));
  }

  #followRoot(event: RunEvent): void {
    switch (event.type) {
      case "reasoning.delta":
        // Policies do not read the reasoning that is stored, so history could not show it.
        if (this.#turn >= this.#lastTurnMissed && !isUnderPolicies(this.state)) this.#write("reasoning", event.text);
        break;
      case "model.finished":
        this.#hasReplied = true;
        break;
      case "text.reset":
        this.#unheard = [];
        this.#retract(["text", "output"]);
        break;
      case "reasoning.reset":
        this.#retract(["reasoning"]);
        break;
      case "task.started":
      case "task.finished":
        this.#followTask(event);
        break;
      case "child.started":
        this.#addAgent(event);
        break;
      case "run.settled":
        this.run = event.run;
        if (event.run.status !== "PAUSED") this.#finish(event.run);
        break;
      default:
        if ("callId" in event) this.#showCalls(turnOfCall(event.callId) ?? 0);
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
      this.#listener?.progressed({ toolCallId: idWithin(runId, callId), tool, message, done, total });
    } else if (event.type === "tool.answered") {
      const asked = this.#questions.get(event.pendingId);
      const isDenial = (event.answer as { approve?: boolean } | undefined)?.approve === false;
      if (asked?.endsWithAnswer)
        this.#update(asked.part, { status: isDenial ? "denied" : "succeeded", output: event.answer });
    } else if (part && event.type === "tool.started") this.#update(part, { status: "running", input: event.args });
    else if (part && event.type === "tool.finished") {
      // The answer itself is withheld under policies.
      const failure = part.status === "waiting" ? "denied" : "failed";
      this.#update(part, { status: event.isError ? failure : "succeeded", output: event.result });
    }
  }

  /** A question from a child, a task or a function gets a part and a step of its own. */
  #ask({ runId, callId, pending }: EventOf<"tool.waiting">, known: CallPart | undefined): void {
    if (pending.kind === "timer" || pending.kind === "signal") return;
    const isModels = turnOfCall(callId) !== undefined;
    const isOwn = isModels && runId === this.state.id;
    let part = known;
    if (!part || !isOwn || part.tool !== pending.tool) {
      if (part && isModels && !isOwn) this.#update(part, { status: "succeeded", output: null });
      if (this.parts.at(-1)?.id.startsWith(idWithin(this.state.id, "ask:"))) this.#isStepOpen = true;
      part = this.#addCall(idWithin(this.state.id, `ask:${pending.id}`), pending.tool, pending.args);
      if (isModels && !isOwn) this.#calls.set(idWithin(runId, callId), part);
    }
    this.#questions.set(pending.id, { part, endsWithAnswer: part !== this.#calls.get(idWithin(runId, callId)) });
    part.pendingId = pending.id;
    this.#update(
      part,
      pending.kind === "approval" ? { status: "waiting", approvalId: pending.id } : { status: "asked" },
    );
  }

  /** The first event of one of a reply's calls says that the reply is stored, and has passed the policies. */
  #showCalls(turn: number): void {
    const reply = turn > this.#turn && replyOf(this.state, turn);
    if (!reply) return;
    this.#turn = turn;
    this.#hasReplied = false;
    if (!this.#draft.text && !this.#draft.json && reply.text) this.#unheard.push(reply.text);
    this.#retract(["output"]);
    this.#complete("reasoning", reply.reasoning ?? "");
    this.#complete("text", reply.text);
    this.#draft = { json: "", parsedLength: 0 };
    for (const [index, call] of reply.toolCalls.entries()) {
      this.#addCall(idWithin(this.state.id, `${turn}.${index + 1}`), call.name, parseArguments(call).args);
      this.#isStepOpen = index < reply.toolCalls.length - 1;
    }
  }

  #addCall(id: string, tool: string, input: unknown): CallPart {
    const part: CallPart = { type: "call", id, step: this.#openStep(), tool, input, status: "asked" };
    this.#calls.set(id, part);
    this.#add(part);
    this.#isStepOpen = false;
    return part;
  }

  #finish(run: Run): void {
    for (const part of new Set(this.#calls.values()))
      if (!("output" in part)) this.#update(part, { status: "failed", output: UNFINISHED });
    if (run.status !== "SUCCEEDED") return this.#retract(["reasoning", "text", "output"], run);

    const { output, sources = [] } = run;
    this.#showReasoningOf(output);
    if (typeof output === "string" && !this.#isStructured) this.#complete("text", output);
    else {
      this.#retract(["text"]);
      if (output !== undefined) this.#showOutput(output);
    }
    for (const [index, source] of sources.entries())
      this.#add({ type: "source", id: idWithin(run.id, `source:${index}`), source });
  }

  /** Unless the answer has been rewritten since: then its reasoning may tell what was taken out. */
  #showReasoningOf(output: unknown): void {
    const last = replyOf(this.state, countReplies(this.state));
    const said = this.#isStructured ? objectSoFar(last?.text ?? "") : last?.text;
    if (last?.toolCalls.length === 0 && isDeepStrictEqual(said, output))
      this.#complete("reasoning", last.reasoning ?? "");
  }

  #hearText(delta: string): void {
    if (this.#hasReplied && delta === replyOf(this.state, this.#turn + 1)?.text) {
      this.#unheard = [];
      this.#showReasoningOf(delta);
    }
    this.#hasReplied = false;
    const text = this.#unheard.length > 0 ? withoutRepeats(delta, this.#unheard.splice(0)) : delta;
    if (!this.#isStructured) return this.#write("text", text);
    const draft = this.#draft;
    draft.json += text;
    if (draft.json.length < draft.parsedLength * OUTPUT_GROWTH) return;
    draft.parsedLength = draft.json.length;
    const output = objectSoFar(draft.json);
    if (output) this.#showOutput(output);
  }

  #showOutput(data: unknown): void {
    if (this.#draft.output) return this.#update(this.#draft.output, { data });
    this.#openStep();
    this.#draft.output = { type: "output", id: idWithin(this.state.id, "output"), data };
    this.#add(this.#draft.output);
  }

  #write(type: WordsPart["type"], delta: string): void {
    if (delta === "") return;
    let part = this.#draft[type];
    if (!part) {
      const step = this.#openStep();
      part = this.#draft[type] = { type, id: type === "text" ? step : `${step}:reasoning`, step, text: "" };
      this.parts.push(part);
    }
    part.text += delta;
    this.#listener?.wrote(part, delta);
  }

  /** Makes the draft say what the journal does. */
  #complete(type: WordsPart["type"], stored: string): void {
    if (!stored.startsWith(this.#draft[type]?.text ?? "")) this.#retract([type]);
    this.#write(type, stored.slice(this.#draft[type]?.text.length));
  }

  #retract(types: readonly ("text" | "reasoning" | "output")[], run?: Run): void {
    const draft = this.#draft;
    const parts = types.flatMap((type) => draft[type] ?? []);
    for (const type of types) draft[type] = undefined;
    if (types.includes("output")) Object.assign(draft, { json: "", parsedLength: 0 });
    for (const part of parts) this.parts.splice(this.parts.lastIndexOf(part), 1);
    if (parts.length > 0) this.#listener?.retracted(parts, run);
  }

  #openStep(): string {
    const id = idWithin(this.state.id, `step:${this.#isStepOpen ? this.#steps : ++this.#steps}`);
    if (!this.#isStepOpen) this.#add({ type: "step", id });
    this.#isStepOpen = true;
    return id;
  }

  #followTask(event: EventOf<"task.started" | "task.finished">): void {
    const data = { task: event.task, status: event.type === "task.started" ? "RUNNING" : event.status };
    const known = this.#tasks.get(event.task);
    if (known) return this.#update(known, { data });
    const part: DataPart = { type: "task", id: idWithin(event.runId, `task:${event.task}`), data };
    this.#tasks.set(event.task, part);
    this.#add(part);
  }

  #addAgent({ runId, childId, agent }: EventOf<"child.started">): void {
    if (this.#agents.has(childId)) return;
    const work: AgentWork = { runId: childId, agent, status: "PENDING", calls: {}, agents: [] };
    const parent = this.#agents.get(runId);
    const part = parent?.part ?? { type: "agent", id: idWithin(runId, `agent:${childId}`), data: work };
    this.#agents.set(childId, { work, part });
    if (parent) parent.work.agents.push(work);
    else this.#add(part);
  }

  #followChild(event: RunEvent): void {
    const child = this.#agents.get(event.runId);
    if (!child) return;
    this.#followCall(event);
    const { work, part } = child;
    if (event.type === "child.started") this.#addAgent(event);
    else if (event.type === "run.status") work.status = event.status;
    else if (event.type === "tool.started") work.calls[event.callId] = { tool: event.tool, input: event.args };
    else if (event.type === "tool.finished") {
      const { callId, tool, result: output, isError } = event;
      work.calls[callId] = { ...work.calls[callId], tool, output, isError };
    } else return;
    this.#listener?.changed(part);
  }

  #add(part: Exclude<ChatPart, WordsPart>): void {
    this.parts.push(part);
    this.#listener?.changed(part);
  }

  #update<Part extends CallPart | DataPart>(part: Part, changes: Partial<Part>): void {
    Object.assign(part, changes, "output" in changes && { order: ++this.#outputs });
    this.#listener?.changed(part);
  }
}

/** The text so far runs on from reply to reply, since the run last paused or took text back. */
function withoutRepeats(text: string, earlier: readonly string[]): string {
  for (let from = 0; from < earlier.length; from++) {
    const said = earlier.slice(from).join("");
    if (text.startsWith(said)) return text.slice(said.length);
  }
  return text;
}

/** Nothing for other text, such as what the model says before a call. */
function objectSoFar(json: string): unknown {
  try {
    return json.trimStart().startsWith("{") ? parsePartialJson(json) : undefined;
  } catch {
    return undefined;
  }
}
