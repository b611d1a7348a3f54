import type { AnyStateMachine, AnyStateNode } from "xstate";
import { TroupeError } from "../../../../machines/error.ts";
import { callMachine, healthMachine, runMachine, taskMachine } from "../../../../machines/index.ts";
import { EXIT } from "../terminal/exit.ts";
import { print } from "../terminal/output.ts";

export async function machinesCommand(name: string | undefined, flags: { json?: boolean }): Promise<number> {
  const chosen = Object.entries(MACHINES).filter(([key]) => name === undefined || key === name);
  if (chosen.length === 0) {
    const known = Object.keys(MACHINES).join(", ");
    throw new TroupeError("INVALID_OPTION", `There is no machine "${name}". Choose one of ${known}.`);
  }
  if (flags.json) {
    const configs = Object.fromEntries(chosen.map(([key, { config }]) => [key, config]));
    print(JSON.stringify(name === undefined ? configs : configs[name]));
  } else print(chosen.map(([key, machine]) => `%% ${key}\n${toMermaid(machine)}`).join("\n\n"));
  return EXIT.succeeded;
}

export const MACHINES: Readonly<Record<string, AnyStateMachine>> = {
  run: runMachine,
  call: callMachine,
  health: healthMachine,
  task: taskMachine,
};

/** A machine as the text of a Mermaid state diagram. */
export function toMermaid(machine: AnyStateMachine): string {
  return ["stateDiagram-v2", ...linesInside(machine.root, machine.root)].join("\n");
}

function linesInside(parent: AnyStateNode, root: AnyStateNode): string[] {
  const children = Object.values(parent.states);
  const lines = parent.initial.target.map((first) => `[*] --> ${first.key}`);
  for (const child of children) {
    if (child.type === "compound") lines.push(`state ${child.key} {`, ...linesInside(child, root), "}");
    // Mermaid draws a state that is never named in an arrow only if it is declared.
    else if (parent !== root) lines.push(child.key);
  }
  if (parent === root) lines.push(...children.flatMap(arrowsFrom));
  return lines.map((line) => `  ${line}`);
}

/** Moves from a state to one of its own inner states are left out: they would bury the rest. */
function arrowsFrom(state: AnyStateNode): string[] {
  const arrows = [...state.transitions.values()]
    .flat()
    .flatMap(({ eventType, target = [] }) =>
      target.filter((to) => to.parent !== state).map((to) => `${state.key} --> ${to.key}: ${eventType}`),
    );
  if (state.type === "final") arrows.push(`${state.key} --> [*]`);
  return [...arrows, ...Object.values(state.states).flatMap(arrowsFrom)];
}
