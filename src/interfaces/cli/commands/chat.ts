import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { newRunId } from "../../../runtime/executor/creation.ts";
import { loadAgent } from "../project/agent-file.ts";
import { checkedAgents } from "../project/check-models.ts";
import { withRuntime } from "../project/open.ts";
import { canAsk } from "../terminal/ask.ts";
import { EXIT } from "../terminal/exit.ts";
import { parseInput } from "../terminal/input.ts";
import { note, oneLine } from "../terminal/output.ts";
import { followRun } from "./follow-run.ts";
import { runOptionsOf, type TurnFlags } from "./run.ts";

/** Each line is a turn. The exit code is the last turn's. */
export async function chatCommand(file: string, flags: TurnFlags): Promise<number> {
  const agent = await loadAgent(file, flags.agent);
  const { tenant: tenantId, user: userId, session: sessionId = randomUUID() } = flags;
  const agents = await checkedAgents(file, [agent], flags, flags.model);
  return withRuntime(flags, { agents, file }, async (runtime) => {
    // Refuses a bad id before the user has typed anything.
    await runtime.sessions.get({ tenantId, userId, sessionId });
    if (!flags.json) note(`Session ${oneLine(sessionId)}. Ctrl-D leaves it, and --session takes it up again.`, "dim");
    let code: number = EXIT.succeeded;
    const lines = canAsk() ? typedLines() : createInterface({ input: process.stdin, crlfDelay: Infinity });
    for await (const line of lines) {
      if (line.trim() === "") continue;
      const input = parseInput(agent, line);
      const id = newRunId();
      const options = { ...runOptionsOf(flags), id, sessionId };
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
