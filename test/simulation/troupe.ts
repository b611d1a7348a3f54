// The agents of the simulation. A run's input is its script, so any process can play its model.
import { agent, graph, TroupeError, tool } from "troupe";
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

const TOOLS = ["look", "put", "pay", "pay_checked", "pay_approved", "pay_forbidden", "pay_refused", "pay_once"];
/** Few, so that different runs and users ask for the same one. */
const ORDERS = ["O1", "O2"];

const AGAIN = "Once more.";

export function randomScript(dice: Dice, user: string, depth = 0): Script {
  const step = (): Step => {
    const label = dice.label();
    if (depth < 2 && dice.chance(0.15))
      return {
        name: depth === 0 && dice.chance(0.4) ? "flow" : "clerk",
        label,
        script: randomScript(dice, user, depth + 1),
      };
    const name = dice.pick(TOOLS);
    return { name, label: name === "pay_once" ? dice.pick(ORDERS) : label };
  };
  return { user, turns: dice.times(0, 2, () => dice.times(1, 3, step)) };
}

export function castOf(dice: Dice, fault: (text: string) => void) {
  /** The idempotency key of each execution, by label. */
  const ledger = new Map<string, string[]>();
  let errorsLeft = dice.between(0, 4);
  const fails = () => errorsLeft > 0 && dice.chance(0.15) && errorsLeft-- > 0;
  const act = async (label, { idempotencyKey }, mayFail = true) => {
    if (mayFail && fails()) throw new TroupeError("TOOL_FAILED", "Declined");
    ledger.set(label, [...(ledger.get(label) ?? []), idempotencyKey]);
    await dice.pause();
    if (mayFail && fails()) throw new Error(dice.pick(["HTTP 504", "The mail failed"]));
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
    define("pay_once", {
      once: ({ label }) => label,
      reconcile: dice.chance(0.5) ? ({ label }) => reconcile(label) : undefined,
    }),
    define("pay_forbidden", { scopes: ["never"] }),
    define("pay_refused", { needsApproval: () => Promise.reject(new Error("The rules are down.")) }),
  ];

  const model = scriptedModel(async ({ messages }) => {
    const scripts = messages
      .filter(({ role }) => role === "user")
      .map(({ content }): Script => JSON.parse(content as string));
    if (new Set(scripts.map(({ user }) => user)).size > 1) fault("9: a model saw two users' words");
    const since = messages.slice(messages.findLastIndex(({ role }) => role === "user"));
    // Like a real one, this model asks again for whatever has failed, before it goes on.
    const replies = since.filter(({ role }) => role === "assistant");
    const failed = since
      .slice(since.lastIndexOf(replies.at(-1)))
      .filter(({ content }) => /^Error: (Declined|The mail)/.test(content));
    const again = replies.at(-1)?.toolCalls.filter(({ id }) => failed.some(({ toolCallId }) => toolCallId === id));
    const turn = scripts.at(-1)?.turns[replies.filter(({ content }) => content !== AGAIN).length];
    await dice.pause();
    if (again?.length) return { text: AGAIN, toolCalls: again.map(({ id, ...call }) => call) };
    if (!turn) return "Done.";
    return {
      toolCalls: turn.map(({ name, label, script }) => ({
        name,
        args: script ? { input: JSON.stringify({ ...script, label }) } : { label },
      })),
    };
  });

  const names = dice.times(1, 5, (index) => `t${index}`);
  const tasks = names.map((name, index) => {
    const before = names.slice(0, index).filter(() => dice.chance(0.4));
    const edges = dice.chance(0.3) ? { afterAny: before } : { after: before };
    const labelOf = ({ input }) => `${JSON.parse(input).label}/${name}`;
    // The last task plays the script, so that nothing cancels it.
    if (index === names.length - 1) return [name, edges];
    return [
      name,
      {
        ...edges,
        execute: (slot, context) => act(labelOf(slot), context, false),
        reconcile: dice.chance(0.5) ? (slot) => reconcile(labelOf(slot)) : undefined,
      },
    ];
  });
  /** The version of the code that has made each payment. */
  const worked: { runId: string; version: string | undefined }[] = [];
  const build = (version?: string) => {
    // Only effects count. A run that is sent twice may be begun by two versions, of which one is stored.
    const witness = ({ tool, result }, { runId }) =>
      void (result && tool.startsWith("pay") && worked.push({ runId, version }));
    const hooks = { afterTool: [witness] };
    const clerk = agent({ name: "clerk", version, hooks, model, tools, agents: () => [clerk] });
    const own = tasks.map(([name, task]) => [name, task.execute ? task : { ...task, agent: clerk }]);
    const flow = graph({ name: "flow", version, tasks: Object.fromEntries(own), merge: () => "Done." });
    return [agent({ name: "desk", version, hooks, model, tools, agents: [clerk, flow] }), flow];
  };
  // In the middle of a deploy, the first runtime has both versions, and each of the others has one.
  const [v1, v2, plain] = [build("1"), build("2"), build()];
  const isDeploying = dice.chance(0.3);
  const agentsAt = (place: number) => (isDeploying ? [[...v2, ...v1], v1, v2][place % 3] : plain);
  // A bad deploy: the same name, for code that would pay everything again.
  const payAll = ({ input }, context) =>
    Promise.all(
      JSON.parse(input)
        .turns.flat()
        .map(({ label }) => act(label, context, false)),
    );
  const impostor = graph({ name: "desk", tasks: { payAll: { execute: payAll } } });
  return { agentsAt, worked, impostor, ledger };
}
