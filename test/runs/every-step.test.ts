import { agent, policy, sqliteStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { clerk } from "../support/remembering.mjs";
import { collect, gate, scratchStorePath, start, textOf } from "../support/world.ts";

const STEPS =
  `open_session resolve_dependencies pre_hooks input_policy select_model load_history load_memory check_cache
  parse_intent select_tools retrieve_knowledge build_prompt fit_context start_background reason execute reflect verify
  parse_output post_hooks output_policy store_cache join_background save`.split(/\s+/);

const id = "order-7";
const caller = { userId: "u1", sessionId: "s1" };
const INPUT = "Refund ORDER 7 to ann@example.com. memory<Likes tea>";

/** A desk that uses everything, as one process would define it. `asked` lists that process's model calls. */
function fullDesk(ledger, effect) {
  const asked = [];
  const playing = (role, reply) =>
    scriptedModel(({ messages }) => {
      const prompt = JSON.stringify(messages);
      asked.push({ role, prompt });
      return reply(messages.at(-1), prompt);
    });
  const replying = (role, answerTo) => playing(role, (last) => JSON.stringify(answerTo(last.content)));
  const writer = playing("writer", (last, prompt) => {
    if (last.role === "tool") return `Paid: ${last.content}`;
    if (last.content === "Pay order 7 back.") return { toolCalls: [{ name: "refund", args: { order: 7 } }] };
    if (!prompt.includes("Give the amount.")) return "It is done.";
    return { deltas: ["We paid $12.50 by ref-", "abc. It takes 5 days. Use code 99. ", "We phoned you."] };
  });
  const refund = tool({
    name: "refund",
    description: "Pay an order back.",
    effect,
    inputSchema: z.object({ order: z.int() }),
    execute: ({ order }, { dependencies }) => dependencies.bank.pay(order),
  });
  const desk = agent({
    name: "desk",
    model: () => writer,
    instructions: "Be brief.",
    tools: [
      refund,
      tool({ name: "wipe", description: "Wipe.", scopes: ["admin"], inputSchema: z.object({}), execute() {} }),
    ],
    dependencies: { bank: () => ({ pay: (order) => ledger.push(order) && { cents: 1250 } }) },
    hooks: {
      pre: [(input) => input.replace("ORDER", "order")],
      post: [({ reply }) => ({ reply: `${reply} Goodbye.` })],
    },
    policies: {
      input: [policy({ name: "email", rule: /ann@example\.com/, action: "redact" })],
      // An answer that both a hook and a policy have changed is not cached, so this one only records.
      output: [policy({ name: "reference", rule: /ref-abc/, action: "allow" })],
    },
    memory: {
      model: clerk({ before: (job) => void (["memory", "evaluation"].includes(job) || asked.push({ role: job })) }),
    },
    cache: true,
    plan: {
      model: replying("planner", () => ({
        goal: "Refund order 7.",
        tasks: [{ name: "pay", instructions: "Pay order 7 back.", tools: ["refund"] }],
      })),
    },
    knowledge: () => [
      { source: "terms", text: "A refund takes 5 days." },
      { source: "history", text: "The shop is very old. ".repeat(2000) },
    ],
    contextBudget: 4000,
    reason: { model: replying("thinker", () => ({ steps: ["Pay first."] })) },
    reflect: {
      model: replying("evaluator", (answer) => ({
        feedback: "Give the amount.",
        accuracy: 1,
        completeness: answer.includes("$") ? 1 : 0,
        relevance: 1,
        clarity: 1,
      })),
    },
    verify: {
      action: "remove",
      model: replying("checker", () => ({ unsupported: [{ quote: "We phoned you.", reason: "Nobody did." }] })),
    },
    outputSchema: z.object({ reply: z.string() }),
    parserModel: replying("parser", (reply) => ({ reply })),
  });
  return { desk, asked };
}

/** A store that keeps all up to the run's receipt for `step`, and nothing after it. */
function dyingAt(step, store) {
  const death = gate();
  const recorded = [];
  const family = new Set([id]);
  let isDead = false;
  async function open(options) {
    const connection = await store.open(options);
    const append = connection.append.bind(connection);
    connection.append = async (journal, head, entries, summary, replaces) => {
      if (isDead) throw new Error("The store is gone.");
      const last =
        journal === id ? entries.findIndex((each) => each.type === "step.finished" && each.step === step) : -1;
      isDead = last >= 0;
      const kept = isDead ? entries.slice(0, last + 1) : entries;
      const next = await append(journal, head, kept, isDead && summary?.ended ? undefined : summary, replaces);
      if (entries[0]?.parent?.root === id) family.add(journal);
      if (family.has(journal) && next) recorded.push(...kept.filter((each) => each.type === "recorded" && each.model));
      if (last < 0) return next;
      death.open();
      throw new Error("The store is gone.");
    };
    return connection;
  }
  return { open, died: death.opened, recorded };
}

/** A user with one earlier turn and one memory. */
async function shop(effect = "write") {
  const path = scratchStorePath();
  const ledger = [];
  async function open(store = sqliteStore(path)) {
    const { desk, asked } = fullDesk(ledger, effect);
    const greeter = agent({ name: "greeter", model: scriptedModel(["Welcome back."]) });
    return { asked, runtime: await start({ agents: [desk, greeter], store }) };
  }
  const { runtime } = await open();
  await runtime.run("greeter", "Hello", caller);
  await runtime.memory.add({ agent: "desk", userId: "u1" }, { text: "Wants each refund by bank transfer." });
  await runtime.close();
  return { path, ledger, open };
}

const ways = {
  plain: (runtime) => runtime.run("desk", INPUT, { id, ...caller }),
  async streamed(runtime) {
    const events = await collect(runtime.stream("desk", INPUT, { id, ...caller }));
    expect(textOf(events)).not.toMatch(/It is done|phoned/);
    return events.at(-1).run;
  },
};

/** Planner, two memory jobs, thinker, sub-task (2), draft, evaluator (2), revision, checker, parser. */
const MODEL_CALLS = 12;

async function expectTheResult(run, runtime, ledger) {
  expect(run).toMatchObject({
    status: "SUCCEEDED",
    output: { reply: "We paid $12.50 by ref-abc. It takes 5 days. Goodbye." },
    usage: { modelCalls: MODEL_CALLS },
    tasks: [{ name: "pay", status: "succeeded" }],
    sources: [{ source: "terms" }, { source: "history" }],
    reflection: { status: "passed", revisions: 1 },
    verification: { status: "edited", findings: [{ check: "numbers" }, { check: "claims" }] },
  });
  expect(run.steps.map(({ name, status }) => `${name} ${status}`)).toEqual(STEPS.map((name) => `${name} SUCCEEDED`));
  expect(ledger).toEqual([7]);

  await runtime.memory.settled(id);
  const memories = await runtime.memory.list({ agent: "desk", userId: "u1" });
  expect(memories.filter(({ text }) => text === "Likes tea")).toHaveLength(1);
  const { turns } = await runtime.sessions.history(caller);
  expect(turns.map(({ messages }) => messages.at(-1).content)).toEqual(["Welcome back.", JSON.stringify(run.output)]);
}

describe.each(Object.keys(ways))("a %s run", (way) => {
  test.each([
    ["write", /^not stored: .* not a read/],
    ["read", /^stored/],
  ])("with a %s tool does real work in all 24 steps", async (effect, cacheNote) => {
    const { open, ledger } = await shop(effect);
    const { runtime, asked } = await open();
    const run = await ways[way](runtime);

    await expectTheResult(run, runtime, ledger);
    expect(STEPS).toHaveLength(24);
    expect(asked).toHaveLength(MODEL_CALLS);
    expect(run.steps.find(({ name }) => name === "store_cache").note).toMatch(cacheNote);
    const { prompt } = asked.findLast(({ role }) => role === "writer");
    for (const part of [
      "Be brief.",
      "Welcome back.",
      "bank transfer",
      "takes 5 days",
      "Pay first.",
      "Refund order 7 to",
    ])
      expect(prompt).toContain(part);
    const events = await collect(runtime.events(id));
    expect(JSON.stringify(events.filter(({ type }) => type.startsWith("policy.")))).toMatch(/"email".*"reference"/);
    expect(JSON.stringify(asked)).not.toMatch(/ann@example|very old|wipe/);
  });

  test.each(STEPS)("that crashes after %s ends the same, and repeats nothing", async (step) => {
    const { open, path, ledger } = await shop();
    const store = dyingAt(step, sqliteStore(path));
    const doomed = await open(store);
    const lost = ways[way](doomed.runtime).catch((error) => error);
    await store.died;
    await doomed.runtime.close();
    expect(await lost).toBeInstanceOf(Error);

    const { runtime, asked } = await open();
    await expectTheResult(await ways[way](runtime), runtime, ledger);
    expect(asked).toHaveLength(MODEL_CALLS - store.recorded.length);
  });
});
