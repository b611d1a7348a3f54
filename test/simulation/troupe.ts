// The agents of the simulation. A run's input is its script, so any process can play its model.
import { agent, graph, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";
import type { Dice } from "./dice.ts";

export interface Step {
  readonly name: string;
  readonly label: string;
  readonly script?: Script;
}
export interface Script {
  readonly user: string;
  readonly turns: Step[][];
}

const TOOLS = ["look", "put", "pay", "pay_checked", "pay_approved", "pay_forbidden", "pay_refused"];

export function randomScript(dice: Dice, user: string, depth = 0): Script {
  const step = (): Step => {
    const label = dice.label();
    if (depth < 2 && dice.chance(0.15))
      return {
        name: depth === 0 && dice.chance(0.4) ? "flow" : "clerk",
        label,
        script: randomScript(dice, user, depth + 1),
      };
    return { name: dice.pick(TOOLS), label };
  };
  return { user, turns: dice.times(0, 2, () => dice.times(1, 3, step)) };
}

export function castOf(dice: Dice, fault: (text: string) => void) {
  /** The idempotency key of each execution, by label. */
  const ledger = new Map<string, string[]>();
  const act = async (label, { idempotencyKey }) => {
    ledger.set(label, [...(ledger.get(label) ?? []), idempotencyKey]);
    await dice.pause();
    return label;
  };
  const reconcile = (label) => (ledger.has(label) ? { result: label } : { retry: true as const });
  const define = (name, options) =>
    tool({
      name,
      inputSchema: z.object({ label: z.string() }),
      execute: ({ label }, context) => act(label, context),
      ...options,
    });
  const tools = [
    define("look", { effect: "read" }),
    define("put", { effect: "idempotent" }),
    define("pay", {}),
    define("pay_checked", { reconcile: ({ label }) => reconcile(label) }),
    define("pay_approved", { needsApproval: true }),
    define("pay_forbidden", { scopes: ["never"] }),
    define("pay_refused", { needsApproval: () => Promise.reject(new Error("The rules are down.")) }),
  ];

  const model = scriptedModel(async ({ messages }) => {
    const scripts = messages
      .filter(({ role }) => role === "user")
      .map(({ content }): Script => JSON.parse(content as string));
    if (new Set(scripts.map(({ user }) => user)).size > 1) fault("9: a model saw two users' words");
    const since = messages.slice(messages.findLastIndex(({ role }) => role === "user"));
    const turn = scripts.at(-1)?.turns[since.filter(({ role }) => role === "assistant").length];
    await dice.pause();
    if (!turn) return "Done.";
    return {
      toolCalls: turn.map(({ name, label, script }) => ({
        name,
        args: script ? { input: JSON.stringify({ ...script, label }) } : { label },
      })),
    };
  });
  const clerk = agent({ name: "clerk", model, tools, agents: () => [clerk] });

  const names = dice.times(1, 5, (index) => `t${index}`);
  const tasks = names.map((name, index) => {
    const before = names.slice(0, index).filter(() => dice.chance(0.4));
    const edges = dice.chance(0.3) ? { afterAny: before } : { after: before };
    const labelOf = ({ input }) => `${JSON.parse(input).label}/${name}`;
    // The last task plays the script, so that nothing cancels it.
    if (index === names.length - 1) return [name, { ...edges, agent: clerk }];
    return [
      name,
      {
        ...edges,
        execute: (slot, context) => act(labelOf(slot), context),
        reconcile: dice.chance(0.5) ? (slot) => reconcile(labelOf(slot)) : undefined,
      },
    ];
  });
  const flow = graph({ name: "flow", tasks: Object.fromEntries(tasks), merge: () => "Done." });
  return { agents: [agent({ name: "desk", model, tools, agents: [clerk, flow] }), flow], ledger };
}
