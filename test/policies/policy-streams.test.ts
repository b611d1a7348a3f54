import fc from "fast-check";
import { agent, policy, rules, TroupeError } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { samples } from "../support/rule-samples.ts";
import { collect, gate, start, textOf } from "../support/world.ts";

const redact = (rule, replacement = "#") => policy({ name: "hide", rule, action: "redact", replacement });
const splitsOf = (text) =>
  Array.from({ length: text.length - 1 }, (_, at) => [text.slice(0, at + 1), text.slice(at + 1)]);
const deltasOf = (events) => events.filter(({ type }) => type === "text.delta").map(({ text }) => text);

/** An agent whose model streams the pieces that it is given. `said` is all that a reader was sent, taken back or not. */
async function speaker(options) {
  let reply: unknown;
  const bot = agent({ name: "bot", model: scriptedModel(() => reply), ...options });
  const runtime = await start({ agents: [bot] });
  const say = async (pieces, { input = "Go", ...runOptions } = {}) => {
    reply = Array.isArray(pieces) ? { deltas: pieces } : pieces;
    const events = await collect(runtime.stream(bot, input, runOptions));
    const run = await runtime.get(events[0].runId);
    return { run, events, said: deltasOf(events).join("") };
  };
  return { say, runtime };
}

test.each(samples)(
  "$name: a value cut at any point is redacted, live and replayed",
  async ({ rule, found }) => {
    const { say, runtime } = await speaker({ policies: { output: [redact(rule)] } });
    for (const value of found) {
      const text = `Use ${value}, or ${value}`;
      for (const pieces of [...splitsOf(text), [...text]]) {
        const { run, said, events } = await say(pieces);
        expect([said, run.output]).toEqual(["Use #, or #", "Use #, or #"]);
        expect(JSON.stringify([events, await collect(runtime.events(run.id))])).not.toContain(
          JSON.stringify(value).slice(1, -1),
        );
      }
    }
  },
  60_000,
);

test("nothing of a blocked match gets out", async () => {
  const { say } = await speaker({
    policies: { output: [policy({ name: "cards", rule: rules.card(), action: "block" })] },
  });
  for (const pieces of splitsOf("Pay 4111 1111 1111 1111 today")) {
    const { run, said, events } = await say(pieces);
    expect(run.error.code).toBe("POLICY_BLOCKED");
    expect("Pay ".startsWith(said)).toBe(true);
    expect(textOf(events)).toBe("");
  }
});

test("each policy reads what the one before it wrote, however the text is cut", async () => {
  const output = [redact(/ab+/, "c"), redact(/\bcc\b/, ""), redact(/ {2}|a$/, "_")];
  const { say } = await speaker({ policies: { output } });
  const pieces = fc.array(fc.string({ unit: fc.constantFrom(..."abc "), minLength: 1, maxLength: 3 }), {
    minLength: 1,
  });
  const property = fc.asyncProperty(pieces, async (deltas) => {
    const expected = deltas
      .join("")
      .replace(/ab+/g, "c")
      .replace(/\bcc\b/g, "")
      .replace(/ {2}|a$/g, "_");
    const { run, said } = await say(deltas);
    expect([said, run.output]).toEqual([expected, expected]);
  });
  await fc.assert(property, { seed: 33, numRuns: 200 });
});

test("a placeholder is turned back whole, though a policy matches its digits", async () => {
  const input = [policy({ name: "email", rule: rules.email(), action: "anonymize" })];
  const { say } = await speaker({ policies: { input, output: [redact(/[\da-f]{2}/)] } });
  const echo = ({ messages }) => ({ deltas: [...`To ${messages.at(-1).content} 42`] });
  const { run, said } = await say(echo, { input: "jo@x.org" });
  expect([said, run.output]).toEqual(["To jo@x.org #", "To jo@x.org #"]);
});

test.each([
  ["a function", { policies: { output: [redact(() => false)] } }],
  ["feedback", { policies: { output: [policy({ name: "tone", rule: /!/, action: "feedback", message: "Calm." })] } }],
  ["a post hook", { policies: { output: [redact(/!/)] }, hooks: { post: [() => {}] } }],
])("%s holds the whole answer back", async (_, options) => {
  const { say } = await speaker(options);
  expect(deltasOf((await say(["One ", "two"])).events)).toEqual(["One two"]);
});

test("what is held of a failed, cut-off or timed-out reply is dropped", async () => {
  const { say } = await speaker({ policies: { output: [redact(rules.card())] } });
  const half = "Pay 4111 1111 1111";
  let tries = 0;
  const retried = await say((_, { onText }) => {
    if (tries++ > 0) return " 1111 is all";
    onText(half);
    throw new TroupeError("MODEL_UNAVAILABLE", "Down.");
  });
  expect([retried.said.includes("4111"), textOf(retried.events)]).toEqual([false, " 1111 is all"]);

  const cutOff = await say({ text: half, finishReason: "length" });
  expect([cutOff.said, cutOff.run.output]).toEqual(["Pay ", undefined]);

  const hang = (_, { onText }) => {
    onText(half);
    return gate().opened;
  };
  const { run } = await say(hang, { timeoutMs: 200, partialOnTimeout: true });
  expect([run.error.code, run.output]).toEqual(["RUN_TIMEOUT", "Pay "]);
});

test("a reader who joins in the middle of a value gets only guarded text", async () => {
  const { say, runtime } = await speaker({ policies: { output: [redact(rules.email())] } });
  const [spoke, joined] = [gate(), gate()];
  const reply = async (_, { onText }) => {
    onText("Ask jo@x.org or al@");
    spoke.open();
    await joined.opened;
    return { deltas: ["x.org"], text: "Ask jo@x.org or al@x.org" };
  };
  const first = say(reply, { id: "late" });
  await spoke.opened;
  const events = [];
  for await (const event of runtime.events("late")) {
    events.push(event);
    if (event.type === "text.delta") joined.open();
  }
  await first;
  expect(deltasOf(events)).toEqual(["Ask # or ", "#"]);
});

test("a judge's verdict blocks the answer unseen, and is counted", async () => {
  const rule = rules.judge({ model: scriptedModel(['{"forbidden":true}']), forbids: "Advice on shares" });
  const { say } = await speaker({ policies: { output: [policy({ name: "advice", rule, action: "block" })] } });
  const { run, said } = await say(["Buy ", "ACME"]);
  expect([said, run.error.code, run.usage.modelCalls]).toEqual(["", "POLICY_BLOCKED", 2]);
});
