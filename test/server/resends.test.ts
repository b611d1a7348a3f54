import OpenAI from "openai";
import { agent, tool } from "troupe";
import { serve } from "troupe/server";
import { scriptedModel } from "troupe/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { durableStores } from "../support/each-store.ts";
import { served } from "../support/http.ts";
import { gate, start } from "../support/world.ts";

const request = { model: "desk", messages: [{ role: "user", content: "Refund order 7" }] };

function refunds(wait = () => {}) {
  const paid = [];
  const pay = tool({ name: "pay", execute: (_, { runId }) => paid.push(runId) && wait() });
  const model = scriptedModel([{ toolCalls: [{ name: "pay" }] }, "Done."]);
  return { paid, desk: agent({ name: "desk", tools: [pay], model }) };
}

const sending = (who) => async (tries) => {
  const headers = { "x-stainless-retry-count": String(tries) };
  return (
    await (await who.send("/v1/chat/completions", { method: "POST", headers, body: JSON.stringify(request) })).json()
  ).id;
};

describe.each(durableStores())("on $name", ({ make }) => {
  test.each([false, true])("the openai client's retry joins its run on another server (stream: %s)", async (stream) => {
    const [began, held] = [gate(), gate()];
    const { desk, paid } = refunds(() => paid.length === 4 && Promise.all([began.open(), held.opened]));
    const { store } = make();
    const [first, second] = await Promise.all(
      [1, 2].map(async () => serve(await start({ agents: [desk], store }), { token: "key" })),
    );
    onTestFinished(() => Promise.all([first.close(), second.close()]));
    const clientOf = (options) => new OpenAI({ baseURL: `${first.url}/v1`, apiKey: "key", ...options });
    for (let earlier = 0; earlier < 3; earlier++) await clientOf().chat.completions.create(request);

    // The first server goes away in the middle of the payment, and a balancer sends the retry to the second.
    let tries = 0;
    async function balance(url, init) {
      if (tries++ > 0) {
        held.open();
        return fetch(url.replace(first.url, second.url), init);
      }
      fetch(url, init).catch(() => {});
      await began.opened;
      await first.close();
      throw new TypeError("fetch failed");
    }
    const { completions } = clientOf({ fetch: balance }).chat;
    const completion = await (stream ? completions.stream(request).finalChatCompletion() : completions.create(request));

    expect(completion).toMatchObject({ id: paid[3], choices: [{ message: { content: "Done." } }] });
    expect(paid).toHaveLength(4);
  });
});

test("equal requests are runs of their own, and a retry joins neither another user's nor an old one", async () => {
  const { desk, paid } = refunds();
  const { ann, bob } = await served([desk]);
  const ids = await Promise.all([0, 0, 0].map(sending(ann)));
  expect(new Set(ids).size).toBe(3);
  expect(ids).not.toContain(await sending(bob)(1));

  const now = Date.now();
  const clock = vi.spyOn(Date, "now");
  onTestFinished(() => clock.mockRestore());
  clock.mockReturnValue(now + 3_590_000);
  expect(ids).toContain(await sending(ann)(1));
  clock.mockReturnValue(now + 2 * 3_600_000);
  expect(ids).not.toContain(await sending(ann)(1));
  expect(paid).toHaveLength(5);
});
