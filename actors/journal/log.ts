export type LogLevel = "debug" | "info" | "warn" | "error";

/** The part of a pino logger that Troupe uses. */
export type Log = Record<LogLevel, (fields: object, message: string) => void> & {
  isLevelEnabled(level: LogLevel): boolean;
};
