import { adjacencyMapToArray, getAdjacencyMap, getShortestPaths } from "@xstate/graph";
import { graph } from "troupe";
import { taskMachine } from "troupe/machines";
import { expect, test } from "vitest";
import { fail, hangUp, statusesOf, untilTask } from "../support/graphs.ts";
import { eventually } from "../support/ledger-world.ts";
import { gate, start } from "../support/world.ts";

const events = taskMachine.events.map((type) => ({ type }));
const paths = getShortestPaths(taskMachine, { events });

/** Each transition, after the shortest path to where it begins. */
const walks = adjacencyMapToArray(getAdjacencyMap(taskMachine, { events }))
  .filter(({ state, nextState }) => state.value !== nextState.value)
  .map(({ state, event, nextState }) => {
    const { steps } = paths.find((path) => path.state.value === state.value);
    const moves = [...steps.slice(1).map((step) => [step.event.type, step.state.value]), [event.type, nextState.value]];
    return { name: moves.map(([type]) => type).join(" > "), moves };
  });

test("the task machine has thirteen transitions", () => {
  expect(walks).toHaveLength(13);
});

test.each(walks)("a real task goes $name", async ({ moves }) => {
  const [before, hog, rival, condition, work] = [gate(), gate(), gate(), gate(), gate()];
  const types = moves.map(([type]) => type);
  const skips = types.at(-1) === "task.skipped";
  let attempts = 0;
  let asked = false;
  // `hog` takes the only free place as the gate opens, which keeps the task ready. `rival` makes it a loser.
  const subject = graph({
    name: "g",
    concurrency: 2,
    tasks: {
      rival: { priority: 2, execute: () => rival.opened },
      before: {
        effect: "read",
        when: () => !(skips && moves.length === 1) || before.opened.then(() => false),
        execute: () => before.opened.then((act) => act()),
      },
      hog: { priority: 1, afterAny: ["before"], optional: true, execute: () => hog.opened },
      it: {
        afterAny: ["before"],
        when() {
          asked = true;
          return !skips || condition.opened;
        },
        effect: types.includes("task.paused") ? "write" : "read",
        execute: () => (attempts++ === 0 ? work.opened.then((act) => act()) : gate().opened),
      },
      first: { afterAny: ["rival", "it"], execute() {} },
    },
  });
  const runtime = await start({ agents: [subject] });
  const { id } = await runtime.spawn(subject, "");
  const statusOf = async (task) => statusesOf(await runtime.get(id))[task];
  await untilTask(runtime, id, "rival", "running");
  const causes = {
    "task.opened": () => before.open(() => {}),
    "task.started": () => hog.open(),
    "task.paused": () => work.open(hangUp),
    "task.succeeded": () => work.open(() => {}),
    "task.failed": () => (asked ? work : before).open(fail),
    "task.skipped": () => (asked ? condition : before).open(false),
    "task.cancelled": () => rival.open(),
    "task.woken": async () =>
      void runtime.resume(id, { [(await runtime.get(id)).pending[0].id]: { retry: true } }).catch(() => {}),
  };
  for (const [type, status] of moves) {
    await causes[type]();
    await eventually(async () => {
      if (type === "task.woken") expect(attempts).toBe(2);
      else if (status === "ready") expect([await statusOf("hog"), asked]).toEqual(["running", false]);
      else if (status === "running" && skips) expect(asked).toBe(true);
      else expect(await statusOf("it")).toBe(status);
    });
  }
});
