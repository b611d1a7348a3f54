import type { Pending, Run } from "../../../actors/index.ts";
import { toText } from "../../tools/result.ts";

const AWAITED: Readonly<Record<Pending["kind"], string>> = {
  approval: "a person's approval",
  input: "input from a person",
  external: "its result from outside",
  outcome_unknown: "a person to say whether it happened",
};

/** A run that has succeeded or paused, for a caller that reads only text. `where` completes "It can be answered". */
export function inWords({ id, status, output, pending }: Run, where: string): string {
  if (status === "SUCCEEDED") return toText(output ?? "").text;
  return [
    `Run ${id} is paused and stored.`,
    ...pending.map(({ tool, args, kind }) => `- ${tool} ${toText(args ?? {}).text} waits for ${AWAITED[kind]}.`),
    `It can be answered ${where}, and not in this conversation. Asking again would start another run.`,
  ].join("\n");
}
