import type { Pending, Run, RunState, SessionKey, SessionState, Supervisor } from "../../../../actors/index.ts";
import { errorFrom, TroupeError, unless } from "../../../../machines/error.ts";
import { codec } from "../../../base/codec.ts";
import { digestOf } from "../../../base/digest.ts";
import type { Attachment } from "../../../models/attachment.ts";
import type { AgentInfo } from "../../../runtime/registry.ts";
import { Runtime } from "../../../runtime/runtime.ts";
import type { Answer } from "../../../tools/answers.ts";
import { MESSAGE_ID, partIdOf, userMessageOf } from "../../chat/journal.ts";
import { inputIdOf, type UserMessage } from "../../chat/parts.ts";
import type { Access } from "../http/access.ts";
import { hexDigestOf } from "../http/ids.ts";
import { queueRefusalOf, type RouteCall, rejectionIn } from "../http/route.ts";
import { inputFor } from "../openai/request.ts";
import { History, isAtWork, isTurnOf } from "./history.ts";
import type { Followed } from "./stream.ts";

/** One caller's chat with an agent, in either protocol. It is a session, and each message is a run. */
export class Chat {
  readonly history: History;
  readonly #access: Access;
  readonly #supervisor: Supervisor;
  readonly #agent: AgentInfo;
  readonly #key: SessionKey;

  constructor({ access, whose, params }: RouteCall<unknown>, chatId: string) {
    this.#access = access;
    this.#supervisor = Runtime.supervisorOf(access.runtime);
    this.#agent = agentNamed(params.agent, access);
    this.#key = { ...whose, sessionId: chatId };
    this.history = new History(access, this.#key);
  }

  /** Starts a message's run, or joins it. New text under an old id is an edit, which replaces the turn as regenerating does. */
  async send(message: UserMessage, regenerates: boolean): Promise<Followed> {
    // Users cannot choose ids that begin so. All runs of one message share the first half, so no journal is read to find them.
    const family = `run_${hexDigestOf([this.#key, message.id])}`;
    const runs = runsOf(await this.#supervisor.sessions.mailboxOf(this.#key).current());
    const earlier = runs.findLast((id) => id.startsWith(family) || inputIdOf(id) === message.id);
    let input = inputFor(this.#agent, message.text);
    let { attachments } = message;
    let replaced: RunState | undefined;
    if (earlier) {
      const { status } = await this.#access.own(earlier);
      const state = await this.#supervisor.storedState(earlier);
      const given = codec.decode(state.created.input);
      // After a refresh the browser has the text as the policies left it.
      const shown = userMessageOf(state);
      const isSameText = digestOf(given) === digestOf(input) || shown.text === message.text;
      const isSame = isSameText && contentsOf(shown.attachments) === contentsOf(attachments);
      if (isSame && (!regenerates || isAtWork(status))) return { id: earlier };
      if (earlier !== (await this.history.latest())?.id)
        throw conflict("Only a chat's latest message can be edited or answered again.");
      if (isSame) [input, attachments] = [given, shown.attachments];
      replaced = state;
    }

    const asked = { sessionId: this.#key.sessionId, attachments, metadata: { [MESSAGE_ID]: message.id } };
    const options = await this.#access.allowStart(this.#agent.name, input, asked);
    if (replaced) await this.#abandon(replaced);
    const id = `${family}${hexDigestOf([message.text, replaced?.id])}`;
    const events = this.#access.runtime.stream(this.#agent.name, input, { ...options, id, replaces: replaced?.id });
    const rejected = await rejectionIn(events);
    const queueFull = rejected && queueRefusalOf(rejected);
    if (queueFull) throw errorFrom(queueFull);
    // It may have joined a run that another request began.
    await this.#access.own(id).catch(async (error) => {
      await events.return?.();
      throw error;
    });
    return rejected ? { id } : { id, events };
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

  async #own(id: string): Promise<Run> {
    const run = await this.#access.own(id);
    if (isTurnOf(this.#key, run)) return run;
    throw new TroupeError("UNKNOWN_RUN", `The chat "${this.#key.sessionId}" has no run "${id}".`);
  }

  /** Ends a turn that another is about to replace. It stays in the chat until that one is stored. */
  async #abandon({ id, standing }: RunState): Promise<void> {
    await this.#checkHasNotWritten(id);
    if (standing.stage.final) return;
    await this.#access.cancel(id);
    // It may have been approved meanwhile.
    await this.#checkHasNotWritten(id);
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
}

function agentNamed(name: string, access: Access): AgentInfo {
  const agent = access.agent(name);
  if (agent.kind !== "remote") return agent;
  const advice = "Chat with the service that runs it, or hand over to it from an agent here";
  throw new TroupeError("INVALID_REQUEST", `The conversations of "${name}" are in another service's store. ${advice}.`);
}

function runsOf({ turns, queue }: SessionState): string[] {
  return [...new Set([...turns, ...queue].flatMap((turn) => turn?.run ?? []))];
}

/** AG-UI gives no names back. */
function contentsOf(files: readonly Attachment[] = []): string {
  return digestOf(files.map(({ url, data }) => url ?? Buffer.from(data ?? []).toString("base64")));
}

function conflict(reason: string): TroupeError {
  return new TroupeError("ID_CONFLICT", `${reason} Send a new message instead.`);
}
