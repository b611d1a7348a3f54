import { createInterface } from "node:readline/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { Pending } from "../../../../actors/index.ts";
import type { Answer } from "../../../tools/answers.ts";
import { describePending, fieldsOf } from "./describe.ts";
import { parseJson } from "./input.ts";
import { jsonLine, note, oneLine, paint } from "./output.ts";

/** How long keys are thrown away before a question is shown. */
const TYPE_AHEAD_MS = 100;

type Prompter = (prompt: string, draft?: string) => Promise<string>;
type Choices = Readonly<Record<string, (ask: Prompter, pending: Pending) => Promise<Answer>>>;

/** No two choices of one kind start with the same letter, and none starts as "later" does. */
const CHOICES: Readonly<Partial<Record<Pending["kind"], Choices>>> = {
  approval: {
    approve: async () => ({ approve: true }),
    edit: async (ask, { args }) => ({
      approve: true,
      args: parseJson(await ask("Approve with:", jsonLine(args)), "The arguments"),
    }),
    reject: async (ask) => ({ approve: false, reason: (await ask("Reason (optional):")) || undefined }),
  },
  outcome_unknown: {
    happened: async (ask) => ({ result: (await ask("Its result (optional):")) || "Done." }),
    failed: async (ask) => ({ error: (await ask("Its error (optional):")) || "It did not happen." }),
    retry: async () => ({ retry: true }),
  },
  input: { values: async (ask, pending) => ({ values: await fillIn(ask, pending) }) },
  external: {
    result: async (ask) => ({ result: await askUntilGiven(ask, "Result:") }),
    error: async (ask) => ({ error: await askUntilGiven(ask, "Error:") }),
  },
};

/** A field left empty is left out. The runtime checks the values, and names the field at fault. */
async function fillIn(ask: Prompter, pending: Pending): Promise<unknown> {
  const fields = fieldsOf(pending);
  if (fields.length === 0) return parseJson(await ask("Values, as JSON:"), "The values");
  const values: [string, unknown][] = [];
  for (const { name, isText } of fields) {
    const reply = await ask(`${oneLine(name)}:`);
    if (reply) values.push([name, isText ? reply : parseJson(reply, `"${name}"`)]);
  }
  return Object.fromEntries(values);
}

/** An answer cannot be taken back, so a stray Enter must not give one. */
async function askUntilGiven(ask: Prompter, prompt: string): Promise<string> {
  return (await ask(prompt)) || askUntilGiven(ask, prompt);
}

export function canAsk(): boolean {
  return Boolean(process.stdin.isTTY && process.stderr.isTTY);
}

/** Asks the person at the terminal. Gives nothing if they leave it for later, as Ctrl-C and Ctrl-D do. */
export async function askAbout(pending: Pending): Promise<Answer | undefined> {
  await discardTypeAhead();
  const lines = createInterface({ input: process.stdin, output: process.stderr, historySize: 0 });
  const closed = new AbortController();
  lines.on("close", () => closed.abort()).on("SIGINT", () => lines.close());
  const ask: Prompter = async (prompt, draft = "") => {
    const reply = lines.question(`${paint(process.stderr, prompt, "bold")} `, { signal: closed.signal });
    lines.write(draft);
    return (await reply).trim();
  };

  const choices = CHOICES[pending.kind] ?? {};
  const words = [...Object.keys(choices), "later"];
  try {
    note(`\n${describePending(pending)}`, ["bold", "yellow"]);
    for (;;) {
      const reply = (await ask(`${words.map((word) => word.replace(/^./, "[$&]")).join(", ")}?`)).toLowerCase();
      const chosen = words.find((word) => reply === word || reply === word[0]);
      if (chosen) return await choices[chosen]?.(ask, pending);
    }
  } catch (error) {
    if (!closed.signal.aborted) throw error;
    note();
    return undefined;
  } finally {
    lines.close();
  }
}

/** What was typed earlier, perhaps at a question that the model made up, must not answer the real one. */
async function discardTypeAhead(): Promise<void> {
  process.stdin.setRawMode(true).resume();
  await sleep(TYPE_AHEAD_MS);
}
