import { TroupeError } from "../../../../machines/error.ts";
import { resolveSettings } from "../../../base/settings.ts";
import { newRunId } from "../../../runtime/creation.ts";
import { loadAgent } from "../agent-file.ts";
import { readAttachment } from "../attach.ts";
import { attend } from "../attend.ts";
import { readInput } from "../input.ts";
import { checkModel, withRuntime } from "../open.ts";
import type { TurnFlags } from "./chat.ts";

interface RunFlags extends TurnFlags {
  readonly attach?: readonly string[];
  readonly id?: string;
}

export async function main(file: string, given: string | undefined, flags: RunFlags): Promise<number> {
  const agent = await loadAgent(file, flags.agent);
  const { maxInputBytes } = resolveSettings({});
  const attachments = await Promise.all((flags.attach ?? []).map((source) => readAttachment(source, maxInputBytes)));
  const input = given ?? (await readInput(maxInputBytes));
  if (input.trim() === "")
    throw new TroupeError("INVALID_OPTION", "There is no input. Give it after the file's name, or pipe it in.");

  const { id = newRunId(), user: userId, session: sessionId, scope: scopes, model } = flags;
  checkModel(agent, model, flags);
  return withRuntime(flags, [agent], (runtime) =>
    attend(runtime, { file, id, flags }, () =>
      runtime.run(agent, input, { id, userId, sessionId, scopes, model, attachments, source: "cli" }),
    ),
  );
}
