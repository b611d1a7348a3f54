import { z } from "zod";
import { count, durationMs } from "./shapes.ts";
import { readJsonFile, validate, withoutUndefined } from "./validate.ts";

const CONFIG_FILE = "troupe.config.json";

const price = z.number().nonnegative();

const modelSettingsSchema = z
  .strictObject({
    /** In place of `modelRetries`. */
    retries: z.int().nonnegative(),
    /** In place of `modelTimeoutMs`. */
    timeoutMs: durationMs,
    /** How many requests may be under way at once, over all of the runtime's runs. */
    maxConcurrent: count,
    /** Requests start evenly spaced, at no more than this rate. */
    requestsPerMinute: z.number().min(0.001),
    /** The most tokens that the model can hold, in place of the price list's figure. */
    contextWindow: count.min(2),
    /** In dollars for a million tokens, in place of the price list's. */
    prices: z.strictObject({
      input: price,
      output: price,
      cachedInput: price.optional(),
      cacheWrite: price.optional(),
    }),
  })
  .partial();

/** Every setting of a runtime, with its default. docs/reference/settings.md lists the same. */
const settingsSchema = z.strictObject({
  /** The SQLite file to use when no `store` is given. */
  storePath: z.string().min(1).default(".troupe/runs.db"),
  /** With one slot each, this is how many runs work at once. They mostly wait on the network. With 0, runs are left to other processes. */
  workers: z.int().nonnegative().default(256),
  slotsPerWorker: count.max(10_000).default(1),
  /** How many new runs may wait for a worker before more are REJECTED. */
  maxQueued: z.int().nonnegative().default(100_000),
  /** How long a process may go without renewing its lease before others take its runs. A dead one on the same host is noticed at once. */
  leaseMs: durationMs.min(20).default(15_000),
  /** How long `close()` lets runs go on before it hands them over. With 0 it waits for nothing, not even for writes. */
  drainMs: durationMs.or(z.literal(0)).default(5000),
  /** How long in all `close()` lets writes under way go on. It is below the 30 s after which Kubernetes kills a pod. */
  closeTimeoutMs: durationMs.default(25_000),
  /** How often a run is recovered without making progress before it fails with CRASH_LOOP. */
  maxRecoveries: count.default(4),
  /** How many levels of children a run may have below it. */
  maxDepth: count.default(10),
  /** How many children one run may start. */
  maxChildren: count.default(10_000),
  /** How many signals a run may hold that it has yet to receive. */
  maxSignals: count.default(10_000),
  /** How many runs of one tree may be of an agent that is already among their ancestors. */
  maxRecursiveRuns: count.default(200),
  /** How many tasks a graph may have, and how many items one task may fan out over. */
  maxTasks: count.default(100_000),
  /** The most that a run's input and metadata, or one answer, or all its steering messages, may come to. */
  maxInputBytes: count.default(32 * 2 ** 20),
  /** About the most that one run may store. A sixth of the heap applies instead if that is less. */
  maxRunBytes: count.default(256 * 2 ** 20),
  /** For agents that do not set `maxToolCalls`. */
  maxToolCalls: z.int().nonnegative().default(100),
  /** For tools that do not set `timeoutMs`. */
  toolTimeoutMs: durationMs.default(300_000),
  /** For tools that do not set `maxResultChars`. */
  maxResultChars: count.default(100_000),
  /** How often a model request is sent again after a transient failure. */
  modelRetries: z.int().nonnegative().default(3),
  /** The wait before the first such retry. It doubles each time, and jitter takes off up to half. */
  modelRetryDelayMs: durationMs.default(500),
  /** The longest wait before a retry, whatever Retry-After asks for. */
  maxModelRetryDelayMs: durationMs.default(60_000),
  /** The longest that one request to any model may take. It is above `openai()`'s own limit, whose error says more. */
  modelTimeoutMs: durationMs.default(900_000),
  /** The most tokens that a model is taken to hold when its window is not known. */
  contextWindow: count.min(2).default(128_000),
  /** Limits and prices for single models, by id. */
  models: z.record(z.string(), modelSettingsSchema).default({}),
  /** Up to this many usable tools are offered whole. With more, a run gets the relevant ones and a search tool. */
  maxWholeTools: count.default(20),
  /** How many tools are picked for a run's input, and how many one search gives. */
  toolsPerSearch: count.default(10),
  /** The time between a healthy tool's health checks. */
  healthIntervalMs: durationMs.default(10_000),
  /** A health check that takes longer has failed. `createRuntime` waits this long at most for the first ones. */
  healthTimeoutMs: durationMs.default(3000),
  /** The most that cached tool results may come to. The least recently used make way. */
  toolCacheBytes: count.default(32 * 2 ** 20),
  /** How many searchable collections, such as one user's memories, are kept in memory. */
  maxCollections: count.default(256),
  /** About the most memory that they may hold together. The one in use stays, whatever its size. */
  collectionBytes: count.default(2 ** 30),
  /** The largest file that a knowledge base reads. */
  maxDocumentBytes: count.default(64 * 2 ** 20),
  /** The most text that one document may hold. All of its passages are stored in one write. */
  maxDocumentChars: count.default(5_000_000),
  /** How long a finished answer waits for memory's extraction jobs. Those that take longer are given up. */
  memoryWaitMs: durationMs.default(5000),
  /** How long a run is kept after it has ended. With null, for ever. */
  retentionMs: count.nullable().default(null),
  /** The time between rounds that delete runs past `retentionMs`, and cached answers that have expired. */
  pruneIntervalMs: durationMs.default(3_600_000),
  /** Whether to report spans and metrics when an OpenTelemetry SDK is registered. */
  telemetry: z.boolean().default(true),
  /** Whether spans hold tools' arguments and results, and runs' answers. */
  traceContent: z.boolean().default(false),
  /** The level of the default logger, which writes to standard error. */
  logLevel: z.enum(["debug", "info", "warn", "error", "silent"]).default("warn"),
});

export type Settings = Readonly<z.output<typeof settingsSchema>>;

/** Defaults, then `troupe.config.json` in the working directory, then the options given. */
export function resolveSettings(options: Partial<Settings>): Settings {
  const merged = { ...readJsonFile(settingsSchema, CONFIG_FILE), ...withoutUndefined(options) };
  return validate(settingsSchema, merged, "INVALID_OPTION", "createRuntime");
}
