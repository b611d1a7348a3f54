import { z } from "zod";
import {
  type Attempt,
  childRunId,
  type Encoded,
  type Run,
  type RunContext,
  relayText,
  runChild,
  WAITING,
  type Waiting,
} from "../../actors/index.ts";
import { type ErrorCode, TroupeError } from "../../machines/error.ts";
import { codec } from "../base/codec.ts";
import type { Runnable } from "../base/runnable.ts";
import type { Message } from "../models/model.ts";
import { type CallSetting, childOptions, hasUncheckedSteers } from "./context.ts";
import { toText } from "./result.ts";
import { type Delegation, type Tool, tool } from "./tool.ts";

/** What an agent with no `inputSchema` takes when it is a tool. */
export const TEXT_INPUT = z.string().describe("The request, with all that the agent needs to know.");

export function descriptionOf({ name, description }: Pick<Runnable, "name" | "description">): string {
  return description ?? `Ask the agent "${name}".`;
}

/** A sub-agent as the model sees it: a tool of its name, which takes its `inputSchema` or one string. */
export function subAgentTool({ name, description, inputSchema }: Runnable): Tool {
  const isObject = inputSchema?.def.type === "object";
  const wrapped = z.object({
    input: inputSchema ?? TEXT_INPUT,
  });
  const about = descriptionOf({ name, description });
  return delegating(
    { name, description: about, inputSchema: isObject ? inputSchema : wrapped },
    { agent: name, input: isObject ? "args" : "input" },
  );
}

export function handoffTool({ name, description = "" }: Runnable): Tool {
  const about =
    `Hand the conversation over to the agent "${name}", who then answers in your place. ${description}`.trim();
  const options = { name: `transfer_to_${name}`.slice(0, 64), description: about, stopsRun: true, sequential: true };
  return delegating(options, { agent: name, input: "conversation" });
}

/** The call itself is a `read`: it can always be made again, because that joins the child, which guards its own effects. */
function delegating(options: Parameters<typeof tool<unknown>>[0], delegate: Delegation): Tool {
  return { ...tool({ ...options, effect: "read", external: true, alwaysOffered: true }), delegate };
}

/** Makes a call to a sub-agent or a handoff, as a child run. */
export async function delegate(
  id: string,
  { agent, input: takes }: Delegation,
  { name, stored, shown }: { name: string; stored: Encoded; shown?: Encoded | undefined },
  setting: CallSetting,
  context: RunContext,
): Promise<Attempt | Waiting> {
  const isHandoff = takes === "conversation";
  if (isHandoff && [...context.run.calls.values()].some(({ result }) => result?.stops)) {
    return { type: "error", error: "The run has its answer already, so the conversation has not been handed over." };
  }
  if (!context.run.calls.has(id))
    context.add({ type: "call.started", call: id, tool: name, effect: "read", args: stored, shown });
  const standIn = context.sandbox?.standInFor(context, { call: id, name, effect: "read", args: stored, shown, agent });
  if (standIn) return standIn();
  const { middleware } = setting;
  // Nothing may be awaited between this and the handover, or a steering message would be lost.
  while (isHandoff && hasUncheckedSteers(setting, context.run)) await middleware.checkSteers?.();

  // The child checks its input itself, so it gets it as the model wrote it.
  const args = codec.decode(stored) as { input?: unknown };
  const input = isHandoff
    ? (middleware.reveal?.(setting.input) ?? setting.input)
    : takes === "args"
      ? args
      : args.input;
  const conversation = isHandoff
    ? setting.conversation?.().filter(({ role }: Message) => role !== "system")
    : undefined;
  const stopRelaying =
    isHandoff && context.hasReaders ? relayText(childRunId(context.run, id), agent, context) : undefined;
  const request = { agent, input, takesOver: isHandoff || undefined, options: childOptions(setting, conversation) };
  const child = await runChild(context, id, request).finally(stopRelaying);
  if (child === WAITING) return WAITING;
  if (child.status === "SUCCEEDED") return { type: "result", value: child.output };
  if (!isHandoff) return { type: "error", error: describeFailure(child) };
  // Whoever was handed the conversation answers for the run, also by failing.
  throw context.fail(
    new TroupeError(
      child.error?.code as ErrorCode,
      `"${agent}" took over, and did not answer: ${child.error?.message}`,
    ),
  );
}

export function describeFailure({ agent, status, error, unknownEffects }: Run): string {
  const ended = `"${agent}" ended as ${status} (${error?.code}): ${error?.message}`;
  if (status === "REJECTED") return ended;
  const unknown =
    unknownEffects.length > 0 ? ` These calls may or may not have happened: ${toText(unknownEffects).text}` : "";
  return `${ended} Whatever it did before that has taken effect.${unknown}`;
}
