import type {
  Pending,
  Run,
  RunEvent,
  RunState,
  SessionKey,
  SessionState,
  Supervisor,
} from "../../../../actors/index.ts";
import { type ErrorCode, TroupeError, unless } from "../../../../machines/error.ts";
import { codec } from "../../../base/codec.ts";
import { digestOf } from "../../../base/digest.ts";
import { stepOptionsOf } from "../../../pipeline/state.ts";
import type { AgentInfo } from "../../../runtime/registry.ts";
import { Runtime } from "../../../runtime/runtime.ts";
import type { Answer } from "../../../tools/answers.ts";
import { MESSAGE_ID, partIdOf, userMessageOf } from "../../chat/journal.ts";
import { type AnswerWriter, type ChatTurn, inputIdOf, type UserMessage } from "../../chat/parts.ts";
import { AnswerView } from "../../chat/view.ts";
import { toErrorReply } from "../../protocol/replies.ts";
import type { Access } from "../http/access.ts";
import { eventStream, type RouteCall } from "../http/route.ts";
import { inputFor } from "../openai/request.ts";

/** A run that the caller may read, with its events if it has only just been started. */
export interface Followed {
  readonly id: string;
  readonly events?: AsyncIterableIterator<RunEvent>;
}

/** One caller's chat with an agent, in either protocol. It is a session, and each message is a run. */
export class Chat {
  readonly #access: Access;
  readonly #supervisor: Supervisor;
  readonly #agent: AgentInfo;
  readonly #key: SessionKey;

  constructor({ access, whose, params }: RouteCall<unknown>, chatId: string) {
    this.#access = access;
    this.#supervisor = Runtime.supervisorOf(access.runtime);
    this.#agent = agentNamed(params.agent, access);
    this.#key = { ...whose, sessionId: chatId };
  }

  /** Starts a message's run, or joins it. New text under an old id is an edit, which replaces the turn as regenerating does. */
  async send(message: UserMessage, regenerates: boolean): Promise<Followed> {
    // Users cannot choose ids that begin so. All runs of one message share the first half, so no journal is read to find them.
    const family = `run_${shortDigest([this.#key, message.id])}`;
    const runs = runsOf(await this.#session());
    const earlier = runs.findLast((id) => id.startsWith(family) || inputIdOf(id) === message.id);
    let input = inputFor(this.#agent, message.text);
    let { attachments } = message;
    let replaced: RunState | undefined;
    if (earlier) {
      const { status } = await this.#access.own(earlier);
      const state = await this.#supervisor.storedState(earlier);
      const given = codec.decode(state.created.input);
      // After a refresh the browser has the text as the policies left it.
      const isSame = digestOf(given) === digestOf(input) || userMessageOf(state).text === message.text;
      if (isSame && (!regenerates || !hasSettled(status))) return { id: earlier };
      if (earlier !== runs.at(-1)) throw conflict("Only a chat's latest message can be edited or answered again.");
      if (isSame) [input, attachments] = [given, stepOptionsOf(state.created).attachments];
      replaced = state;
    }

    const asked = { sessionId: this.#key.sessionId, attachments, metadata: { [MESSAGE_ID]: message.id } };
    const options = await this.#access.allowStart(this.#agent.name, input, asked);
    if (replaced) await this.#drop(replaced);
    const id = `${family}${shortDigest([message.text, replaced?.id])}`;
    const events = this.#access.runtime.stream(this.#agent.name, input, { ...options, id });
    // A request that cannot start gets its status code, so the reply waits for the first event.
    const { value: first } = await events.next();
    if (first?.type === "run.settled" && first.run.error)
      throw new TroupeError(first.run.error.code as ErrorCode, first.run.error.message);
    // It may have joined a run that another request began.
    await this.#access.own(id).catch(async (error) => {
      await events.return?.();
      throw error;
    });
    return { id, events };
  }

  /** Answers what a run of this chat still waits for. */
  async answer(id: string, answerFor: (item: Pending, partId: string) => Answer | undefined): Promise<void> {
    const { pending } = await this.#own(id);
    const state = await this.#supervisor.storedState(id);
    const answers = pending.flatMap((item) => {
      const answer = answerFor(item, partIdOf(item, state));
      return answer ? [[item.id, answer] as const] : [];
    });
    if (answers.length > 0) await this.#access.resume(id, Object.fromEntries(answers), false);
  }

  async cancel(id: string): Promise<Run> {
    await this.#own(id);
    return this.#access.cancel(id);
  }

  /** The run that is at work, or else the one that settled last. */
  async current(): Promise<Followed | undefined> {
    const session = await this.#session();
    const id = session.queue[0]?.run ?? runsOf(session).at(-1);
    return id === undefined ? undefined : { id: (await this.#own(id)).id };
  }

  /** The latest turns, or those before a cursor, oldest first. One that is at work has no parts: its stream gives them. */
  async history(limit: number, cursor?: string): Promise<{ turns: ChatTurn[]; cursor?: string }> {
    const runs = runsOf(await this.#session());
    const end = cursor === undefined ? runs.length : Math.max(runs.indexOf(cursor), 0);
    const ids = runs.slice(Math.max(end - limit, 0), end);
    const read = ids.map((id) => this.#turn(id).catch(unless("UNKNOWN_RUN", "RUN_PRUNED", "FORBIDDEN")));
    const turns = (await Promise.all(read)).filter((turn) => turn !== undefined);
    // A session moves a turn to its end when it goes on after a pause, and a chat leaves it in its place.
    turns.sort((a, b) => Date.parse(a.run.createdAt) - Date.parse(b.run.createdAt));
    return { turns, cursor: end > limit ? ids[0] : undefined };
  }

  /** Streams a run's answer from its start. The run goes on if the reader leaves. */
  stream(followed: Followed | undefined, writer: AnswerWriter, headers: Record<string, string> = {}): Response {
    let events = followed?.events;
    const frames = async function* (this: Chat): AsyncGenerator<string> {
      try {
        if (followed) {
          const { id } = followed;
          // Opened by the first read, because a reply to HEAD is neither read nor cancelled.
          events ??= this.#access.runtime.events(id);
          const view = await this.#view(id, writer, followed.events !== undefined);
          writer.begin(id, view.parts);
          for await (const event of events) {
            if (view.lacks(event)) view.state = await this.#supervisor.storedState(id);
            view.apply(event);
            const written = writer.take();
            if (written) yield written;
            if (writer.isClosed) return;
          }
          if (view.run) writer.end(view.run, view.waiting(view.run));
        }
      } catch (error) {
        writer.fail(toErrorReply(error, this.#supervisor.log).error);
      } finally {
        void events?.return?.();
      }
      yield writer.take();
    };
    const response = eventStream(frames.call(this), () => void events?.return?.());
    for (const [name, value] of Object.entries(headers)) response.headers.set(name, value);
    return response;
  }

  async #turn(id: string): Promise<ChatTurn> {
    const run = await this.#access.own(id);
    const view = await this.#view(id);
    if (hasSettled(run.status)) {
      for await (const event of this.#access.runtime.events(id)) {
        view.apply(event);
        // It may have been answered since, and history waits for nothing.
        if (view.run?.updatedAt === run.updatedAt && view.run.status === run.status) break;
      }
    }
    return { message: userMessageOf(view.state), parts: view.parts, run };
  }

  async #view(id: string, listener?: AnswerWriter, isFromStart?: boolean): Promise<AnswerView> {
    const state = await this.#supervisor.storedState(id);
    const agent = this.#access.runtime.agents().find(({ name }) => name === state.created.agent);
    return new AnswerView(state, { isStructured: agent?.structured, isFromStart, listener });
  }

  async #own(id: string): Promise<Run> {
    const run = await this.#access.own(id);
    if (run.sessionId === this.#key.sessionId && run.parentId === undefined) return run;
    throw new TroupeError("UNKNOWN_RUN", `The chat "${this.#key.sessionId}" has no run "${id}".`);
  }

  /** Takes a turn out of the chat and of what the model is shown. Its run stays in the store. */
  async #drop({ id, standing }: RunState): Promise<void> {
    await this.#checkHasNotWritten(id);
    if (!standing.stage.final) {
      await this.#access.cancel(id);
      // It may have been approved meanwhile.
      await this.#checkHasNotWritten(id);
    }
    await this.#session();
    await this.#supervisor.sessions.mailboxOf(this.#key).log.decide(() => [{ type: "turn.dropped", run: id }]);
  }

  async #checkHasNotWritten(id: string): Promise<void> {
    if (await this.#mayHaveWritten(id))
      throw conflict("This turn has made a write, which answering it again could repeat.");
  }

  /** What a child in another service has done cannot be seen from here. */
  async #mayHaveWritten(id: string): Promise<boolean> {
    const state = await this.#supervisor.storedState(id).catch(unless("UNKNOWN_RUN"));
    if (!state) return false;
    if (state.hasEffects) return true;
    for (const { question } of state.questions.values())
      if (question.kind === "external" && question.effect !== "read") return true;
    for (const child of state.hasChildren ? state.family.children.values() : [])
      if (child.isRemote || (await this.#mayHaveWritten(child.id))) return true;
    return false;
  }

  #session(): Promise<SessionState> {
    return this.#supervisor.sessions.mailboxOf(this.#key).current();
  }
}

function agentNamed(name: string, access: Access): AgentInfo {
  const agent = access.agents().find((one) => one.name === name);
  if (!agent) throw new TroupeError("UNKNOWN_AGENT", `There is no agent "${name}". GET /v1/agents lists them.`);
  return agent;
}

function runsOf({ turns, queue }: SessionState): string[] {
  return [...new Set([...turns, ...queue].flatMap((turn) => turn?.run ?? []))];
}

function hasSettled(status: Run["status"]): boolean {
  return status !== "PENDING" && status !== "READY" && status !== "RUNNING";
}

function shortDigest(value: unknown): string {
  return Buffer.from(digestOf(value), "base64url").toString("hex", 0, 12);
}

function conflict(reason: string): TroupeError {
  return new TroupeError("ID_CONFLICT", `${reason} Send a new message instead.`);
}
