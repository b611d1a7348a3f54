import { TroupeError } from "../../../machines/error.ts";

/** Reads a run's input from standard input, without the line ending that `echo` and editors put last. */
export async function readInput(maxBytes: number): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of process.stdin.isTTY ? [] : process.stdin) {
    bytes += chunk.length;
    if (bytes > maxBytes)
      throw new TroupeError("INVALID_OPTION", `Standard input is over the maxInputBytes of ${maxBytes}.`);
    chunks.push(chunk);
  }
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(chunks)).replace(/\r?\n$/, "");
  } catch (cause) {
    throw new TroupeError("INVALID_OPTION", "Standard input is not UTF-8 text. Convert it to UTF-8.", { cause });
  }
}

export function parseJson(text: string, what: string): unknown {
  try {
    return JSON.parse(text);
  } catch (cause) {
    throw new TroupeError("INVALID_ANSWER", `${what} must be JSON: ${(cause as Error).message}`, { cause });
  }
}
