import { type Log, type LogLevel, shield } from "../../actors/index.ts";
import libraries from "./libraries.cts";
import type { Settings } from "./settings.ts";

const RANKS: Readonly<Record<Settings["logLevel"], number>> = { debug: 0, info: 1, warn: 2, error: 3, silent: 4 };

/** pino on standard error, loaded with the first line: most processes never log one, and start sooner for it. */
export function defaultLogger(threshold: Settings["logLevel"]): Log {
  let logger: Log | undefined;
  const lowest = RANKS[threshold];
  const isLevelEnabled = (level: LogLevel): boolean => RANKS[level] >= lowest;
  const at =
    (level: LogLevel): Log[LogLevel] =>
    (fields, message) => {
      if (!isLevelEnabled(level)) return;
      logger ??= libraries.pino()({ name: "troupe", level: threshold }, process.stderr);
      logger[level](fields, message);
    };
  return atEachLevel(at, isLevelEnabled);
}

/** Lines are logged in the middle of commits, which a logger that throws must not break. Its line is lost. */
export function shieldLogger(logger: Log): Log {
  const ignore = (): void => {};
  const at =
    (level: LogLevel): Log[LogLevel] =>
    (fields, message) =>
      shield(() => logger[level](fields, message), ignore);
  return atEachLevel(at, (level) => logger.isLevelEnabled(level));
}

function atEachLevel(at: (level: LogLevel) => Log[LogLevel], isLevelEnabled: Log["isLevelEnabled"]): Log {
  return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error"), isLevelEnabled };
}
