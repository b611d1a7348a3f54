import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { z } from "zod";
import { TroupeError } from "../../../../machines/error.ts";
import { resolveSettings } from "../../../base/settings.ts";
import { newRunId } from "../../../runtime/executor/creation.ts";
import { loadAgent } from "../project/agent-file.ts";
import { agentsFor, type StoreFlags, withRuntime } from "../project/open.ts";
import { canAsk } from "../terminal/ask.ts";
import { EXIT } from "../terminal/exit.ts";
import { inputFor, readAttachment, readInput } from "../terminal/input.ts";
import { note, oneLine } from "../terminal/output.ts";
import { followRun } from "./follow-run.ts";

interface RunFlags extends TurnFlags {
  readonly attach?: readonly string[];
  readonly id?: string;
  readonly startAt?: string;
}

export async function runCommand(file: string, given: string | undefined, flags: RunFlags): Promise<number> {
  const startAt = startAtOf(flags);
  const agent = await loadAgent(file, flags.agent);
  const { maxInputBytes } = resolveSettings({});
  const attachments = await Promise.all((flags.attach ?? []).map((source) => readAttachment(source, maxInputBytes)));
  const text = given ?? (await readInput(maxInputBytes));
  if (text.trim() === "")
    throw new TroupeError("INVALID_OPTION", "There is no input. Give it after the file's name, or pipe it in.");
  const input = inputFor(agent, text);

  const { id = newRunId(), tenant: tenantId, user: userId, session: sessionId, scope: scopes, model } = flags;
  return withRuntime({ ...flags, file }, await agentsFor(file, [agent], model, flags), (runtime) =>
    followRun(runtime, { file, id, flags }, () =>
      runtime.run(agent, input, {
        id,
        tenantId,
        userId,
        sessionId,
        scopes,
        model,
        attachments,
        startAt,
        source: "cli",
      }),
    ),
  );
}

function startAtOf({ startAt }: RunFlags): Date | undefined {
  if (startAt === undefined) return undefined;
  if (z.iso.datetime({ offset: true, local: true }).safeParse(startAt).success) return new Date(startAt);
  throw new TroupeError("INVALID_OPTION", "--start-at must be a time in ISO form, such as 2030-01-31T09:00:00Z.");
}

interface TurnFlags extends StoreFlags {
  readonly agent?: string;
  readonly model?: string;
  readonly tenant?: string;
  readonly user?: string;
  readonly session?: string;
  readonly scope?: readonly string[];
}

/** Each line is a turn. The exit code is the last turn's. */
export async function chatCommand(file: string, flags: TurnFlags): Promise<number> {
  const agent = await loadAgent(file, flags.agent);
  const { tenant: tenantId, user: userId, session: sessionId = randomUUID(), scope: scopes, model } = flags;
  return withRuntime({ ...flags, file }, await agentsFor(file, [agent], model, flags), async (runtime) => {
    // Refuses a bad id before the user has typed anything.
    await runtime.sessions.get({ tenantId, userId, sessionId });
    if (!flags.json) note(`Session ${oneLine(sessionId)}. Ctrl-D leaves it, and --session takes it up again.`, "dim");
    let code: number = EXIT.succeeded;
    for await (const input of canAsk()
      ? typedLines()
      : createInterface({ input: process.stdin, crlfDelay: Infinity })) {
      if (input.trim() === "") continue;
      const id = newRunId();
      const options = { id, tenantId, userId, sessionId, scopes, model, source: "cli" } as const;
      code = await followRun(runtime, { file, id, flags }, () => runtime.run(agent, input, options));
      // A signal has closed the runtime.
      if (code > EXIT.paused) break;
    }
    return code;
  });
}

/** The terminal is let go between prompts, so that a run can ask its own questions there. */
async function* typedLines(): AsyncIterable<string> {
  for (;;) {
    const prompt = createInterface({ input: process.stdin, output: process.stderr, prompt: "> " });
    const lines: string[] = [];
    await new Promise((closed) => {
      prompt.on("close", closed).on("SIGINT", () => prompt.close());
      // Lines that are pasted come together, and are one message.
      prompt.on("line", (line) => lines.push(line) === 1 && setImmediate(() => prompt.close())).prompt();
    });
    if (lines.length === 0) return note();
    yield [...lines, prompt.line].join("\n").trimEnd();
  }
}
