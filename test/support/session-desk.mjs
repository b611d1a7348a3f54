import { setImmediate as nextTurn } from "node:timers/promises";
import { agent, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

/**
 * An agent whose latest input names the calls to make, as in "put:a put:b, read": two at once, then a third. Words
 * that name no tool are only talk. It answers with the results, or else with all that the user has said.
 */
export function sessionDesk({ hold = () => new Promise(() => {}), ...options } = {}) {
  const put = ({ value }, { state }) => {
    state.last = value;
    state[value] = (state[value] ?? 0) + 1;
    return `put ${value}`;
  };
  const make = (name, execute, more) => tool({ name, inputSchema: z.object({ value: z.string() }), execute, ...more });
  const tools = [
    make("put", put),
    make("next", put, { sequential: true }),
    make("gated", put, { needsApproval: true }),
    make("late", (args, context) =>
      nextTurn()
        .then(nextTurn)
        .then(() => put(args, context)),
    ),
    make("hold", (args, context) => hold(args.value).then(() => put(args, context))),
    make("read", (_, { state }) => state, { effect: "read" }),
    make("die", () => nextTurn().then(() => process.kill(process.pid, "SIGKILL"))),
  ];
  const model = scriptedModel(({ messages }) => {
    const own = messages.slice(messages.findLastIndex(({ role }) => role === "user"));
    if (own[0].content === "fail") throw new Error("No.");
    const words = String(own[0].content).split(", ")[own.filter(({ role }) => role === "assistant").length] ?? "";
    const toolCalls = words
      .split(" ")
      .map((word) => word.split(":"))
      .filter(([name]) => tools.some((one) => one.name === name))
      .map(([name, value = ""]) => ({ name, args: { value } }));
    if (toolCalls.length > 0) return { toolCalls };
    return (own.length > 1 ? said(own, "tool") : said(messages, "user")).join("; ");
  });
  return { model, desk: agent({ name: "desk", model, tools, ...options }) };
}

export const said = (messages, by) => messages.flatMap(({ role, content }) => (role === by ? [content] : []));
