import { createHash, timingSafeEqual } from "node:crypto";
import { isSettledByRuntime, type Run, unknownRun } from "../../../../actors/index.ts";
import { TroupeError } from "../../../../machines/error.ts";
import type { Runnable } from "../../../base/runnable.ts";
import type { ForkOptions, ListOptions, RunOptions } from "../../../runtime/executor/run-options.ts";
import type { AgentInfo } from "../../../runtime/registry.ts";
import type { Runtime } from "../../../runtime/runtime.ts";
import { isTickId, type ScheduleInfo } from "../../../runtime/schedules/schedule.ts";
import type { Answers } from "../../../tools/answers.ts";

/** Lets a user answer every kind of pause, and see what waits in others' runs. */
const APPROVE_SCOPE = "runs:approve";

/** Lets a user, such as a service that takes webhooks, signal runs that it cannot read. */
const SIGNAL_SCOPE = "runs:signal";

/** How the runtime's own ids begin. A child's can be worked out from its parent's, so a user could take it first. */
const OWN_ID_PREFIX = "run_";

/** Who a request comes from. */
export interface Principal {
  readonly userId: string;
  /** They reach nothing of another tenant's, whatever their scopes. No tenant counts as a tenant of its own. */
  readonly tenantId?: string | undefined;
  readonly scopes?: readonly string[];
}

/** The holder of the server's token, who may do everything. */
export const OPERATOR = Symbol("operator");

/**
 * The agents that users may start. A runtime also lists those that its tools call, and to start one of these would get
 * round the approvals and policies above it.
 */
export function agentsForUsers(runtime: Runtime, chosen: readonly (Runnable | string)[] | undefined): AgentInfo[] {
  const all = runtime.agents();
  if (!chosen) return all.slice(0, 1);
  const names = new Set(chosen.map((agent) => (typeof agent === "string" ? agent : agent.name)));
  for (const name of names) {
    if (all.some((agent) => agent.name === name)) continue;
    const message = `The server's \`agents\` has "${name}", and its runtime does not. List it in createRuntime's \`agents\` too.`;
    throw new TroupeError("INVALID_OPTION", message);
  }
  return all.filter(({ name }) => names.has(name));
}

/** The runtime as one caller may use it. Every route goes through this, so each rule stands once. */
export class Access {
  readonly runtime: Runtime;
  readonly #offered: readonly AgentInfo[];
  readonly #user: Principal | undefined;
  /** From the request's header. One in its body comes first. */
  readonly #traceparent: string | undefined;

  constructor(
    runtime: Runtime,
    offered: readonly AgentInfo[],
    caller: Principal | typeof OPERATOR,
    traceparent?: string,
  ) {
    this.runtime = runtime;
    this.#offered = offered;
    this.#user = caller === OPERATOR ? undefined : caller;
    this.#traceparent = traceparent;
  }

  get isOperator(): boolean {
    return this.#user === undefined;
  }

  get mayApprove(): boolean {
    return this.#has(APPROVE_SCOPE);
  }

  /** The agents that this caller may start. */
  agents(): readonly AgentInfo[] {
    return this.isOperator ? this.runtime.agents() : this.#offered;
  }

  schedules(): ScheduleInfo[] {
    if (!this.isOperator) throw forbidden("Only the holder of the server's token can list schedules.");
    return this.runtime.schedules();
  }

  /** The options with which this caller's run of an agent starts. A user's has the user's scopes, or fewer if asked. */
  optionsFor(agent: string, asked: RunOptions): RunOptions {
    const info = this.agents().find(({ name }) => name === agent);
    if (!info) throw new TroupeError("UNKNOWN_AGENT", `There is no agent "${agent}". GET /v1/agents lists them.`);
    const user = this.#user;
    const options = { traceparent: this.#traceparent, ...asked, source: "http" as const };
    if (!user) return options;
    checkUserMayAsk(user, info, asked);
    return { ...options, tenantId: user.tenantId, userId: user.userId, scopes: asked.scopes ?? user.scopes };
  }

  /** A run that is the caller's own. Others' do not exist, as far as the caller can tell. */
  async own(id: string): Promise<Run> {
    const run = await this.runtime.get(id);
    if (!this.#owns(run)) throw unknownRun(id);
    return run;
  }

  async get(id: string): Promise<Run> {
    const seen = this.#shown(await this.runtime.get(id));
    if (!seen) throw unknownRun(id);
    return seen;
  }

  async list(query: ListOptions): Promise<{ runs: Run[]; cursor?: string }> {
    const user = this.#user;
    const seesOthers = !user || (this.mayApprove && (query.status === "PAUSED" || query.status === "RUNNING"));
    if (!seesOthers && (query.userId ?? user.userId) !== user.userId)
      throw forbidden("You can list only your own runs.");
    const page = await this.runtime.list(seesOthers ? query : { ...query, userId: user.userId });
    return { ...page, runs: page.runs.flatMap((run) => this.#shown(run) ?? []) };
  }

  async resume(id: string, answers: Answers, wait = true): Promise<Run> {
    const run = await this.runtime.get(id);
    if (!this.#owns(run) && !this.mayApprove) throw unknownRun(id);
    // Judged by the answer, not by what is pending now: a question may come up between this look and the answer.
    if (!this.mayApprove && Object.values(answers).some((answer) => !isInput(answer))) {
      throw forbidden(`Answering anything but a request for input needs the scope "${APPROVE_SCOPE}".`);
    }
    if (!this.#owns(run) && Object.keys(answers).length === 0) throw unknownRun(id);
    const resumed = await this.runtime.resume(id, answers, { by: this.#user?.userId ?? "operator", wait });
    return this.#owns(resumed) ? resumed : waitingPart(resumed);
  }

  async steer(id: string, text: string, key: string | undefined): Promise<Run> {
    await this.#checkMayControl(id, "Steer");
    await this.runtime.steer(id, text, { key });
    return this.runtime.get(id);
  }

  /** To own a run is not enough: a customer could tell their own order that it has been paid. */
  async signal(id: string, name: string, data: unknown, key: string | undefined): Promise<void> {
    if (!this.#has(SIGNAL_SCOPE)) throw forbidden(`Sending a signal needs the scope "${SIGNAL_SCOPE}".`);
    await this.runtime.signal(id, name, data, { key });
  }

  async cancel(id: string): Promise<Run> {
    await this.#checkMayControl(id, "Cancel");
    return this.runtime.cancel(id);
  }

  async fork(id: string, options: ForkOptions): Promise<Run> {
    await this.#checkMayRepeat(id);
    return this.runtime.fork(id, { traceparent: this.#traceparent, ...options, source: "http" });
  }

  async rerunTask(id: string, task: string, repeatEffects: boolean | undefined): Promise<Run> {
    await this.#checkMayRepeat(id);
    return this.runtime.rerunTask(id, task, { repeatEffects, source: "http" });
  }

  /** A child may be a check on its user, and its parent would go on without it. */
  async #checkMayControl(id: string, verb: string): Promise<void> {
    const { parentId } = await this.own(id);
    if (parentId !== undefined && !this.isOperator)
      throw forbidden(`Run "${id}" takes its orders from run "${parentId}". ${verb} that one.`);
  }

  /** A fork keeps the old run's scopes and approvals, and each fork can make the same new write. */
  async #checkMayRepeat(id: string): Promise<void> {
    await this.own(id);
    if (!this.isOperator) throw forbidden("Only the holder of the server's token can fork a run.");
  }

  #has(scope: string): boolean {
    return this.#user?.scopes?.includes(scope) ?? this.isOperator;
  }

  #owns(run: Run): boolean {
    return !this.#user || run.userId === this.#user.userId;
  }

  #shown(run: Run): Run | undefined {
    if (this.#owns(run)) return run;
    return this.mayApprove && !run.pending.every(isSettledByRuntime) ? waitingPart(run) : undefined;
  }
}

/** The runtime itself keeps a caller from outside from raising a budget. */
function checkUserMayAsk(user: Principal, agent: AgentInfo, asked: RunOptions): void {
  if ((asked.userId ?? user.userId) !== user.userId) throw forbidden("A run cannot be started for another user.");
  const lacking = asked.scopes?.find((scope) => !user.scopes?.includes(scope));
  if (lacking !== undefined) throw forbidden(`You do not have the scope "${lacking}".`);
  if (asked.id?.startsWith(OWN_ID_PREFIX))
    throw forbidden(`Ids that begin with "${OWN_ID_PREFIX}" are the runtime's own. Choose another.`);
  if (asked.id && isTickId(asked.id)) throw forbidden("Ids of the form NAME@TIME are for schedules. Choose another.");
  if (asked.model !== undefined) throw forbidden("Only the operator can choose a run's model. Leave `model` out.");
  if ((asked.priority ?? 0) > 0) throw forbidden("Only the operator can set a priority above 0.");
  if (asked.timeoutMs === undefined) return;
  if (agent.kind === "remote") throw forbidden("Only the operator can set the timeoutMs of a remote agent.");
  if (asked.timeoutMs > (agent.timeoutMs ?? Number.POSITIVE_INFINITY))
    throw forbidden(`Only the operator can set a timeoutMs above the agent's ${agent.timeoutMs}.`);
}

/** What an approver sees of another's run: what waits, and none of the conversation. */
function waitingPart(run: Run): Run {
  const { id, agent, status, source, userId, parentId, createdAt, updatedAt, pending, usage, timing } = run;
  const facts = { id, agent, status, source, userId, parentId, createdAt, updatedAt, pending, usage, timing };
  return { ...facts, unknownEffects: [], steps: [] } as unknown as Run;
}

function isInput(answer: unknown): boolean {
  return typeof answer === "object" && answer !== null && Object.keys(answer).join() === "values";
}

function forbidden(message: string): TroupeError {
  return new TroupeError("FORBIDDEN", message);
}

export interface GuardOptions {
  /** Its holder may do everything. */
  readonly token?: string;
  /** Says who a request is from, or gives nothing to refuse it. If it throws, the request is refused. */
  readonly authenticate?: (request: Request) => Principal | undefined | null | Promise<Principal | undefined | null>;
  /** The host names by which the server may be called. Any, if not given. */
  readonly allowedHosts?: readonly string[];
  /** The origins, besides the server's own, whose pages may call it. */
  readonly allowedOrigins?: readonly string[];
}

/** Keeps out pages of other sites, also those whose name has been pointed at this machine. */
export function checkHostAndOrigin(request: Request, { allowedHosts, allowedOrigins }: GuardOptions): void {
  const { host, hostname } = new URL(request.url);
  if (allowedHosts && !allowedHosts.includes(hostname)) {
    throw new TroupeError(
      "FORBIDDEN",
      `This server does not answer to the host "${hostname}". Add it to allowedHosts.`,
    );
  }
  const origin = request.headers.get("origin");
  if (origin === null || allowedOrigins?.includes(origin) || (URL.canParse(origin) && new URL(origin).host === host))
    return;
  throw new TroupeError("FORBIDDEN", `Pages from "${origin}" may not call this server. Add it to allowedOrigins.`);
}

export async function identify(
  request: Request,
  { token, authenticate }: GuardOptions,
): Promise<Principal | typeof OPERATOR> {
  const [, given] = /^Bearer +(.+)$/i.exec(request.headers.get("authorization") ?? "") ?? [];
  if (token !== undefined && given !== undefined && timingSafeEqual(digest(given), digest(token))) return OPERATOR;
  const user = await authenticate?.(request);
  if (user && typeof user.userId === "string" && user.userId !== "" && Array.isArray(user.scopes ?? [])) return user;
  throw new TroupeError("UNAUTHENTICATED", "Send a valid token as `Authorization: Bearer <token>`.");
}

function digest(text: string): Buffer {
  return createHash("sha256").update(text).digest();
}
