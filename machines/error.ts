/** Every way in which a call or a run can fail. Codes are stable, and docs/reference/errors.md explains each. */
export type ErrorCode =
  // A caller's mistake: thrown.
  | "INVALID_DEFINITION"
  | "INVALID_OPTION"
  | "INVALID_ANSWER"
  | "UNKNOWN_AGENT"
  | "UNKNOWN_VERSION"
  | "UNKNOWN_RUN"
  | "RUN_PRUNED"
  | "UNKNOWN_TOOL"
  | "UNKNOWN_STEP"
  | "UNKNOWN_TASK"
  | "GRAPH_CHANGED"
  | "CODE_CHANGED"
  | "DUPLICATE_NAME"
  | "CHILD_MISMATCH"
  | "UNKNOWN_PENDING"
  | "ALREADY_ANSWERED"
  | "ID_CONFLICT"
  | "RUN_ENDED"
  | "RUNTIME_CLOSED"
  | "UNSTORABLE_VALUE"
  | "UNAUTHENTICATED"
  | "FORBIDDEN"
  | "UNKNOWN_ROUTE"
  | "FORK_REPEATS_EFFECTS"
  | "UNREADABLE_DOCUMENT"
  // The store.
  | "STORE_FAILED"
  | "STORE_FORMAT"
  | "UNREADABLE_RUN"
  // Between processes.
  | "AGENT_UNREACHABLE"
  | "FORBIDDEN"
  | "INVALID_REQUEST"
  | "BODY_TOO_LARGE"
  | "REPLY_TOO_LARGE"
  | "EXCHANGE_EXPIRED"
  | "TRANSPORT_FAILED"
  // Why a run ended as it did.
  | "QUEUE_FULL"
  | "SESSION_BUSY"
  | "INTERRUPTED"
  | "INPUT_TOO_LARGE"
  | "DEADLINE_PASSED"
  | "CANCELLED"
  | "INVALID_INPUT"
  | "WAIT_EXPIRED"
  | "RUN_TIMEOUT"
  | "HOOK_FAILED"
  | "POLICY_BLOCKED"
  | "POLICY_FAILED"
  | "DEPENDENCY_FAILED"
  | "CRASH_LOOP"
  | "RUN_TOO_LARGE"
  | "DEPTH_LIMIT"
  | "FAN_OUT_LIMIT"
  | "TASK_FAILED"
  | "WORKFLOW_FAILED"
  | "INVALID_SIGNAL"
  | "STEP_FAILED"
  | "CONTEXT_BUDGET_EXCEEDED"
  | "BUDGET_EXCEEDED"
  | "BUDGET_UNMEASURABLE"
  | "OUTPUT_CUT_OFF"
  | "INVALID_OUTPUT"
  | "INVALID_PLAN"
  | "TOOL_CALL_LIMIT"
  | "MEMORY_FAILED"
  // Tools.
  | "TOOL_TIMEOUT"
  | "TOOL_UNHEALTHY"
  | "OUTCOME_UNKNOWN"
  | "TOOL_FAILED"
  | "MCP_UNAVAILABLE"
  // Models.
  | "MISSING_API_KEY"
  | "MODEL_AUTH"
  | "MODEL_QUOTA"
  | "MODEL_RATE_LIMIT"
  | "MODEL_CONTEXT_OVERFLOW"
  | "MODEL_UNAVAILABLE"
  | "MODEL_TIMEOUT"
  | "MODEL_BAD_REQUEST"
  | "MODEL_BAD_RESPONSE"
  | "MODEL_REFUSED"
  | "EMBEDDER_FAILED"
  | "MODEL_FAILED";

/** An error as it is stored, shown on a run and sent between processes. */
export interface ErrorInfo {
  readonly code: string;
  readonly message: string;
}

/** Branch on `code`: it survives a trip between processes, and `instanceof` does not. */
export class TroupeError extends Error {
  override readonly name = "TroupeError";
  readonly code: ErrorCode;
  /** How long the other side asked us to wait before trying again. */
  declare readonly retryAfterMs?: number;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions & { retryAfterMs?: number }) {
    super(message, options);
    this.code = code;
    if (options?.retryAfterMs !== undefined) this.retryAfterMs = options.retryAfterMs;
  }
}

/** Goes by name, because a user's agent file and the command line may each load their own copy of the package. */
export function isTroupeError(error: unknown): error is TroupeError {
  return error instanceof Error && error.name === "TroupeError";
}

/** The text of anything thrown. Never throws itself, whatever it is given. */
export function messageOf(error: unknown): string {
  try {
    if (typeof error !== "object" || error === null) return String(error);
    return "message" in error && error.message ? String(error.message) : JSON.stringify(error);
  } catch {
    return "an error that cannot be printed";
  }
}

/** Keeps a TroupeError as it is, and gives any other error a code and says where it came from. */
export function toTroupeError(error: unknown, code: ErrorCode, where: string): TroupeError {
  return isTroupeError(error) ? error : new TroupeError(code, `${where}: ${messageOf(error)}`, { cause: error });
}

export function toErrorInfo({ code, message }: ErrorInfo): ErrorInfo {
  return { code, message };
}

export function errorFrom({ code, message }: ErrorInfo): TroupeError {
  return new TroupeError(code as ErrorCode, message);
}

/** The run's budget stops it, so code that goes on after other errors must pass this one on. */
export function isBudgetError(error: unknown): error is TroupeError {
  return isTroupeError(error) && (error.code === "BUDGET_EXCEEDED" || error.code === "BUDGET_UNMEASURABLE");
}

/** For `.catch`: gives nothing for an error with one of these codes, and throws any other on. */
export function unless(...codes: ErrorCode[]): (error: unknown) => undefined {
  return (error) => {
    if (!isTroupeError(error) || !codes.includes(error.code)) throw error;
  };
}

/** For `.catch`, where the failure is told some other way or matters to nobody. */
export function ignore(): void {}
