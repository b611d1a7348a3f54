import { z } from "zod";
import { TroupeError } from "../../../../machines/error.ts";
import { resolveSettings } from "../../../base/settings.ts";
import { newRunId } from "../../../runtime/executor/creation.ts";
import type { RunOptions } from "../../../runtime/executor/run-options.ts";
import { loadAgent } from "../project/agent-file.ts";
import { checkedAgents } from "../project/check-models.ts";
import { type RuntimeFlags, withRuntime } from "../project/open.ts";
import { parseInput, readAttachment, readInput } from "../terminal/input.ts";
import { followRun } from "./follow-run.ts";

/** The flags that `run` and `chat` share. */
export interface TurnFlags extends RuntimeFlags {
  readonly agent?: string;
  readonly model?: string;
  readonly tenant?: string;
  readonly user?: string;
  readonly session?: string;
  readonly scope?: readonly string[];
}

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
  const input = parseInput(agent, text);

  const { id = newRunId() } = flags;
  const options = { ...runOptionsOf(flags), id, attachments, startAt };
  const agents = await checkedAgents(file, [agent], flags, flags.model);
  return withRuntime(flags, { agents, file }, (runtime) =>
    followRun(runtime, { file, id, flags }, () => runtime.run(agent, input, options)),
  );
}

export function runOptionsOf({ tenant, user, session, scope, model }: TurnFlags): RunOptions {
  return { tenantId: tenant, userId: user, sessionId: session, scopes: scope, model, source: "cli" };
}

function startAtOf({ startAt }: RunFlags): Date | undefined {
  if (startAt === undefined) return undefined;
  if (z.iso.datetime({ offset: true, local: true }).safeParse(startAt).success) return new Date(startAt);
  throw new TroupeError("INVALID_OPTION", "--start-at must be a time in ISO form, such as 2030-01-31T09:00:00Z.");
}
