import { isSettledByRuntime, type Pending, type Run, unknownRun } from "../../../../actors/index.ts";
import { TroupeError, unless } from "../../../../machines/error.ts";
import type { ForkOptions, RerunOptions, RunOptions } from "../../../runtime/executor/run-options.ts";
import { type Decision, decisionsOf } from "../../../runtime/queries/decisions.ts";
import type { ListOptions, SessionListOptions, UsageOptions } from "../../../runtime/queries/options.ts";
import type { RunPage } from "../../../runtime/queries/runs.ts";
import type { SessionPage } from "../../../runtime/queries/sessions.ts";
import type { UsageRow } from "../../../runtime/queries/usage.ts";
import type { AgentInfo } from "../../../runtime/registry.ts";
import { Runtime } from "../../../runtime/runtime.ts";
import type { ScheduleInfo } from "../../../runtime/schedules/schedule.ts";
import type { Answers } from "../../../tools/answers.ts";
import { checkUserMayAsk, forbidden } from "./start-rules.ts";

/** Lets a user answer every kind of pause, and see what waits in others' runs. */
const APPROVE_SCOPE = "runs:approve";

/** Lets a user answer every kind of pause in their own runs. */
const APPROVE_OWN_SCOPE = "runs:approve:own";

/** Lets a user, such as a service that takes webhooks, signal runs that it cannot read. */
const SIGNAL_SCOPE = "runs:signal";

/** Lets a user see the usage of their whole tenant. */
const USAGE_SCOPE = "usage:read";

/** Who a request comes from. */
export interface Principal {
  readonly userId: string;
  /** They reach nothing of another tenant's, whatever their scopes. No tenant counts as a tenant of its own. */
  readonly tenantId?: string | undefined;
  readonly scopes?: readonly string[];
}

export type RunAction = "start" | "read" | "answer" | "steer" | "signal" | "cancel";

/** The stored run or, for `start`, the fields that it would begin with. */
export type RunToAuthorize = Pick<Run, "agent" | "input"> & Partial<Run>;

/** Asked once the server's own rules allow something, and never for the operator. Anything but `true` refuses. */
export type Authorize = (principal: Principal, action: RunAction, run: RunToAuthorize) => boolean | Promise<boolean>;

/** What a server lets its users do, beyond what their scopes say. */
export interface UserRules {
  readonly offered: readonly AgentInfo[];
  readonly authorize: Authorize | undefined;
}

/** Who a caller is, and what their scopes let them do. `authorize` may still refuse. */
export interface Caller extends Partial<Omit<Principal, "scopes">> {
  readonly isOperator: boolean;
  /** Whose approvals they may give. */
  readonly approves: "all" | "own" | "none";
  readonly signals: boolean;
  /** Whether `usage` covers others too. */
  readonly readsUsage: boolean;
}

/** What a run has asked of people, and where it stands now. */
export interface Decisions {
  readonly status: Run["status"];
  readonly error?: { readonly code: string; readonly message?: string } | undefined;
  readonly decisions: readonly Decision[];
}

/** The holder of the server's token, who may do everything. */
export const OPERATOR = Symbol("operator");

/** The runtime as one caller may use it. Every route goes through this, so each rule stands once. */
export class Access {
  readonly runtime: Runtime;
  readonly #rules: UserRules;
  readonly #user: Principal | undefined;
  /** From the request's header. One in its body comes first. */
  readonly #traceparent: string | undefined;

  constructor(runtime: Runtime, rules: UserRules, caller: Principal | typeof OPERATOR, traceparent?: string) {
    this.runtime = runtime;
    this.#rules = rules;
    this.#user = caller === OPERATOR ? undefined : caller;
    this.#traceparent = traceparent;
  }

  get isOperator(): boolean {
    return this.#user === undefined;
  }

  get #approvesAll(): boolean {
    return this.#has(APPROVE_SCOPE);
  }

  caller(): Caller {
    return {
      userId: this.#user?.userId,
      tenantId: this.#user?.tenantId,
      isOperator: this.isOperator,
      approves: this.#approvesAll ? "all" : this.#has(APPROVE_OWN_SCOPE) ? "own" : "none",
      signals: this.#has(SIGNAL_SCOPE),
      readsUsage: this.#has(USAGE_SCOPE),
    };
  }

  get #approvesOwn(): boolean {
    return this.#approvesAll || this.#has(APPROVE_OWN_SCOPE);
  }

  /** Whether the caller's scopes let them answer this in a run of their own. */
  mayAnswer(item: Pending): boolean {
    return !isSettledByRuntime(item) && (item.kind === "input" || item.isClientSide === true || this.#approvesOwn);
  }

  /** The agents that this caller may start. */
  agents(): readonly AgentInfo[] {
    return this.isOperator ? this.runtime.agents() : this.#rules.offered;
  }

  agent(name: string): AgentInfo {
    const agent = this.agents().find((one) => one.name === name);
    if (!agent) throw new TroupeError("UNKNOWN_AGENT", `There is no agent "${name}". GET /v1/agents lists them.`);
    return agent;
  }

  schedules(): ScheduleInfo[] {
    if (!this.isOperator) throw forbidden("Only the holder of the server's token can list schedules.");
    return this.runtime.schedules();
  }

  /** The options with which this caller's run of an agent starts. A user's has the user's scopes, or fewer if asked. */
  async allowStart(agent: string, input: unknown, asked: RunOptions): Promise<RunOptions> {
    const info = this.agent(agent);
    const user = this.#user;
    const options = { traceparent: this.#traceparent, ...asked, source: "http" as const };
    if (!user) return options;
    checkUserMayAsk(user, info, asked);
    const { tenantId, userId } = user;
    const { id, sessionId, metadata } = asked;
    await this.#checkAuthorized("start", { id, agent, input, tenantId, userId, sessionId, metadata });
    return { ...options, tenantId, userId, scopes: asked.scopes ?? user.scopes };
  }

  /** A run that is the caller's own. Others' do not exist, as far as the caller can tell. */
  async own(id: string, action: RunAction = "read"): Promise<Run> {
    const run = await this.#inTenant(id);
    if (!this.#owns(run)) throw unknownRun(id);
    await this.#checkAuthorized(action, run);
    return run;
  }

  async get(id: string): Promise<Run> {
    const run = await this.#inTenant(id);
    const seen = this.#shown(run);
    if (!seen) throw unknownRun(id);
    await this.#checkAuthorized("read", run);
    return seen;
  }

  async list(query: ListOptions): Promise<RunPage> {
    const isForWaiting = query.waiting || query.status === "PAUSED" || query.status === "RUNNING";
    // An approver must not find out by filtering what they are not shown of others' runs.
    const seesOthers =
      this.#approvesAll && isForWaiting && !query.text && (query.sessionId ?? query.forkOf) === undefined;
    const page = await this.runtime.list(this.#narrowed(query, seesOthers, "runs"));
    const shown = page.runs.map(async (run) => {
      const seen = this.#shown(run);
      return seen && (await this.#isAuthorized("read", run)) ? [seen] : [];
    });
    return { ...page, runs: (await Promise.all(shown)).flat() };
  }

  /** Of another's run, an approver learns who decided what. They read only what still waits, and their own answers. */
  async decisions(id: string): Promise<Decisions> {
    const run = await this.#inTenant(id);
    const { status, error } = run;
    const isOwn = this.#owns(run);
    const decisions = isOwn || this.#approvesAll ? await decisionsOf(id, Runtime.supervisorOf(this.runtime)) : [];
    if (!isOwn && decisions.length === 0) throw unknownRun(id);
    await this.#checkAuthorized("read", run);
    if (isOwn) return { status, error, decisions };
    const open = new Set(run.pending.map((item) => item.id));
    const shown = decisions.map(({ result, args, reason, ...facts }) =>
      open.has(facts.id) || facts.by === this.#user?.userId ? { ...facts, args, reason } : facts,
    );
    return { status, error: error && { code: error.code }, decisions: shown };
  }

  usage(query: UsageOptions): Promise<UsageRow[]> {
    return this.runtime.usage(this.#narrowed(query, this.#has(USAGE_SCOPE), "usage"));
  }

  /** A title tells of a conversation, so `authorize` is asked about the run that it comes from. */
  async sessions(query: SessionListOptions): Promise<SessionPage> {
    const { tenantId, ...narrowed } = this.#narrowed(query, false, "sessions");
    const page = await this.runtime.sessions.list({ ...narrowed, tenantId: tenantId ?? undefined });
    if (this.isOperator || !this.#rules.authorize) return page;
    const shown = page.sessions.map(async (session) => {
      const { sessionId } = session;
      const first = await this.list({ sessionId, roots: true, order: "oldest", limit: 1 });
      return first.runs.length > 0 ? [session] : [];
    });
    return { ...page, sessions: (await Promise.all(shown)).flat() };
  }

  async resume(id: string, answers: Answers, wait = true): Promise<Run> {
    const run = await this.#inTenant(id);
    if (!this.#owns(run) && !this.#approvesAll) throw unknownRun(id);
    // A question may come up between this look and the answer, so an answer to none that is open is judged by its form.
    const allowed = new Set(run.pending.filter((item) => this.mayAnswer(item)).map((item) => item.id));
    if (!this.#approvesOwn && Object.entries(answers).some(([key, answer]) => !allowed.has(key) && !isInput(answer))) {
      const what = `anything but a request for input, or a tool with \`external: "client"\`,`;
      throw forbidden(`Answering ${what} needs the scope "${APPROVE_SCOPE}" or "${APPROVE_OWN_SCOPE}".`);
    }
    if (!this.#owns(run) && Object.keys(answers).length === 0) throw unknownRun(id);
    await this.#checkAuthorized("answer", run);
    return this.#reply(await this.runtime.resume(id, answers, { by: this.#user?.userId ?? "operator", wait }));
  }

  async steer(id: string, text: string, key: string | undefined): Promise<Run> {
    await this.#checkMayControl(id, "steer");
    await this.runtime.steer(id, text, { key });
    return this.#reply(await this.runtime.get(id));
  }

  /** To own a run is not enough: a customer could tell their own order that it has been paid. */
  async signal(id: string, name: string, data: unknown, key: string | undefined): Promise<void> {
    if (!this.#has(SIGNAL_SCOPE)) throw forbidden(`Sending a signal needs the scope "${SIGNAL_SCOPE}".`);
    if (!this.isOperator) await this.#checkAuthorized("signal", await this.#inTenant(id));
    await this.runtime.signal(id, name, data, { key });
  }

  async cancel(id: string): Promise<Run> {
    await this.#checkMayControl(id, "cancel");
    return this.#reply(await this.runtime.cancel(id));
  }

  async fork(id: string, options: ForkOptions): Promise<Run> {
    await this.#checkMayRepeat(id);
    return this.runtime.fork(id, { traceparent: this.#traceparent, ...options, source: "http" });
  }

  async rerunTask(id: string, task: string, options: RerunOptions): Promise<Run> {
    await this.#checkMayRepeat(id);
    return this.runtime.rerunTask(id, task, { ...options, source: "http" });
  }

  /** A child may be a check on its user, and its parent would go on without it. */
  async #checkMayControl(id: string, action: "steer" | "cancel"): Promise<void> {
    const { parentId } = await this.own(id, action);
    if (parentId !== undefined && !this.isOperator)
      throw forbidden(`Run "${id}" takes its orders from run "${parentId}". You can ${action} only that one.`);
  }

  /** A fork keeps the old run's scopes and approvals, and each fork can make the same new write. */
  async #checkMayRepeat(id: string): Promise<void> {
    await this.own(id);
    if (!this.isOperator) throw forbidden("Only the holder of the server's token can fork a run.");
  }

  /** A user's query, kept to their tenant and, unless it `seesOthers`, to themselves. */
  #narrowed<Query extends Pick<ListOptions, "tenantId" | "userId">>(
    query: Query,
    seesOthers: boolean,
    what: string,
  ): Query {
    const user = this.#user;
    if (!user) return query;
    if ((query.tenantId ?? user.tenantId) !== user.tenantId)
      throw forbidden(`You can list only your own tenant's ${what}.`);
    if (!seesOthers && (query.userId ?? user.userId) !== user.userId)
      throw forbidden(`You can list only your own ${what}.`);
    return { ...query, tenantId: user.tenantId ?? null, userId: seesOthers ? query.userId : user.userId };
  }

  #has(scope: string): boolean {
    return this.#user?.scopes?.includes(scope) ?? this.isOperator;
  }

  async #isAuthorized(action: RunAction, run: RunToAuthorize): Promise<boolean> {
    const { authorize } = this.#rules;
    return !this.#user || !authorize || (await authorize(this.#user, action, run)) === true;
  }

  async #checkAuthorized(action: RunAction, run: RunToAuthorize): Promise<void> {
    if (!(await this.#isAuthorized(action, run))) throw forbidden(`This server does not let you ${action} this run.`);
  }

  /** Another tenant's run does not exist, whatever the caller's scopes. One that has been deleted may have been another's. */
  async #inTenant(id: string): Promise<Run> {
    const found = this.runtime.get(id);
    const run = await (this.#user?.tenantId === undefined ? found : found.catch(unless("RUN_PRUNED")));
    if (!run || !this.#sharesTenant(run)) throw unknownRun(id);
    return run;
  }

  #sharesTenant(run: Run): boolean {
    return !this.#user || run.tenantId === this.#user.tenantId;
  }

  #owns(run: Run): boolean {
    return !this.#user || (this.#sharesTenant(run) && run.userId === this.#user.userId);
  }

  /** A run that the caller has just acted on, which gives no right to read it. */
  async #reply(run: Run): Promise<Run> {
    if (!(await this.#isAuthorized("read", run))) return { ...waitingPart(run), pending: [] };
    return this.#owns(run) ? run : waitingPart(run);
  }

  #shown(run: Run): Run | undefined {
    if (this.#owns(run)) return run;
    return this.#approvesAll && this.#sharesTenant(run) && !run.pending.every(isSettledByRuntime)
      ? waitingPart(run)
      : undefined;
  }
}

/** What an approver sees of another's run: what waits, and none of the conversation. */
function waitingPart(run: Run): Run {
  const { id, agent, status, source, tenantId, userId, parentId, createdAt, updatedAt, pending, usage, timing } = run;
  const facts = { id, agent, status, source, tenantId, userId, parentId, createdAt, updatedAt, pending, usage, timing };
  return { ...facts, waitingSince: run.waitingSince, unknownEffects: [], steps: [] } as unknown as Run;
}

function isInput(answer: unknown): boolean {
  return typeof answer === "object" && answer !== null && Object.keys(answer).join() === "values";
}
