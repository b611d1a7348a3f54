// node measure.mjs ENGINE URL: prints one engine's figures as JSON, or fails if any run went wrong.
import "../env.mjs";
import assert from "node:assert/strict";
import { engines } from "./engines.mjs";

const ITEMS = 5;
const CALLERS = 100;
const EXPECTED_CALLS = `${"model pay ".repeat(ITEMS)}model `;

/** By order, the calls that its run has made. */
const calls = new Map();
const note = (order, call) => calls.set(order, `${calls.get(order) ?? ""}${call} `);

const [engine, url] = process.argv.slice(2);
const { run, close } = await engines[engine](url, {
  async think(messages) {
    const order = messages.find(({ role }) => role === "user").content;
    const item = messages.filter(({ role }) => role === "tool").length;
    note(order, "model");
    return item < ITEMS ? { toolCalls: [{ name: "pay", args: { order, item } }] } : { text: `${order} is paid` };
  },
  async pay({ order, item }) {
    note(order, "pay");
    return `paid item ${item}`;
  },
});

let orders = 0;
async function load(callers, seconds) {
  const durations = [];
  const start = performance.now();
  async function call() {
    while (performance.now() - start < seconds * 1000) {
      const order = `order-${++orders}`;
      const began = performance.now();
      const answer = await run(order);
      durations.push(performance.now() - began);
      assert.equal(answer, `${order} is paid`);
      assert.equal(calls.get(order), EXPECTED_CALLS);
      calls.delete(order);
    }
  }
  await Promise.all(Array.from({ length: callers }, call));
  const perSecond = durations.length / ((performance.now() - start) / 1000);
  return { perSecond, medianMs: durations.sort((a, b) => a - b)[Math.floor(durations.length / 2)] };
}

await load(CALLERS, 2);
const { medianMs } = await load(1, 3);
const { perSecond } = await load(CALLERS, 6);
await close();
console.log(JSON.stringify({ aloneMs: medianMs, perSecond }));
