import { agent, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";
import { eventually } from "./ledger-world.ts";
import { gate } from "./world.ts";

export const statusesOf = (run) => Object.fromEntries(run.tasks.map(({ name, status }) => [name, status]));

export const untilTask = (runtime, id, task, status) =>
  eventually(async () => {
    const seen = statusesOf(await runtime.get(id))[task];
    if (seen !== status) throw new Error(`${task} is ${seen}, not ${status}`);
  });

/** Work that goes on until the test lets it finish. */
export function held(result: unknown = "held") {
  const [began, done] = [gate<AbortSignal>(), gate()];
  const execute = (_, { signal }) => {
    began.open(signal);
    return done.opened.then(() => result);
  };
  return { execute, began: began.opened, finish: done.open };
}

/** An agent that calls each of these writes in a turn of its own. */
export function clerk(writes, options = {}) {
  const names = Object.keys(writes);
  return agent({
    name: "clerk",
    tools: names.map((name) =>
      tool({ name, description: name, inputSchema: z.object({}), execute: writes[name], ...options }),
    ),
    model: scriptedModel([...names.map((name) => ({ toolCalls: [{ name, args: {} }] })), "Done."]),
  });
}

export function fail(message = "Down."): never {
  throw new Error(message);
}

export const hangUp = () => fail("socket hang up");
