import { agent } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { chatDesk, heldReply } from "../support/chat.ts";
import { sharedStudio } from "./studio.ts";

const { studioOn } = sharedStudio();

async function chatWith(desk) {
  const studio = await studioOn(desk);
  const { page } = studio;
  await studio.go("chat");
  async function say(text) {
    await page.getByLabel("Message").fill(text);
    await page.keyboard.press("Enter");
  }
  const shown = () => page.locator(".conversation :is(.message, .call summary)").allTextContents();
  return { ...studio, say, shows: (lines) => expect.poll(shown, { timeout: 15_000 }).toEqual(lines) };
}

const echo = (options = {}) =>
  agent({ name: "desk", model: scriptedModel(({ messages }) => `Got ${messages.at(-1).content}`), ...options });

test("a chat is the same live, after a reload, after the Inbox and after Back", async () => {
  const { reply, release } = heldReply("It is ", "refunded.");
  const { page, say, shows, press } = await chatWith(chatDesk({ refund: { needsApproval: true }, answer: reply }).desk);
  await say("Refund order 7");
  await press("Approve");
  const before = [
    "UserRefund order 7",
    "reasoningFind it.",
    "AgentLet me look.",
    'look_upsucceeded{"order":7}',
    "AgentFound it.",
    'refundapprovedsucceeded{"order":7}',
  ];
  await shows([...before, "AgentIt is "]);
  await page.reload();
  await shows([...before, "AgentIt is "]);
  release();
  const whole = [...before, "AgentIt is refunded."];
  await shows(whole);

  await page.getByRole("link", { name: "Inbox" }).click();
  await page.getByRole("link", { name: "Chat" }).click();
  await shows(whole);
  await page.getByRole("link", { name: "Open run" }).click();
  await page.goBack();
  await shows(whole);
});

test("sessions are listed, a long one opens at its end, and earlier turns come on request", async () => {
  const desk = echo();
  const { page, runtime, say, shows, press, sees } = await chatWith(desk);
  for (let turn = 1; turn <= 22; turn++) await runtime.run(desk, `number ${turn}.`, { sessionId: "long" });
  await runtime.run(desk, "a customer's", { sessionId: "long", userId: "ann" });
  await say("Hello");
  await shows(["UserHello", "AgentGot Hello"]);

  await page.getByLabel("Session").selectOption({ label: "number 1." });
  const isInSight = (text) =>
    page.getByText(text).evaluate((node) => node.getBoundingClientRect().bottom < innerHeight && scrollY > 0);
  await expect.poll(() => isInSight("Got number 22."), { timeout: 15_000 }).toBe(true);
  await say("More");
  await expect.poll(() => isInSight("Got More"), { timeout: 15_000 }).toBe(true);
  expect(await page.getByText(/Got (number 1\.|a customer)/).count()).toBe(0);
  await press("Show earlier turns");
  await sees("Got number 1.");
  await press("New chat");
  await shows([]);
});

test("Stop cancels a reply, and takes its text off the page", async () => {
  const desk = agent({ name: "desk", model: scriptedModel(heldReply("Well", "").reply) });
  const { page, runtime, say, shows, press } = await chatWith(desk);
  await say("Hi");
  await shows(["UserHi", "AgentWell"]);
  await press("Stop");
  await shows(["UserHi"]);
  expect((await runtime.list()).runs).toMatchObject([{ status: "CANCELLED" }]);
  await page.keyboard.type("order");
  expect(await page.getByLabel("Message").inputValue()).toBe("order");
});

test("a message that is turned away says why, and stays in the box", async () => {
  const { page, say, sees } = await chatWith(echo({ inputSchema: z.string().max(3) }));
  await say("Too long");
  await sees(/too big/i);
  expect(await page.getByLabel("Message").inputValue()).toBe("Too long");
});

test("the starter does not claim a refund that was rejected", async () => {
  vi.stubEnv("OPENAI_API_KEY", "");
  const { default: starter } = await import("../../examples/starter.ts");
  const { page, say, press, sees } = await chatWith(starter);
  await say("Refund order 7");
  await press("Reject");
  await page.locator(".message").getByText("Order 7 has not been refunded.").waitFor();
  await page.reload();
  await sees("not approved");
  expect(await page.getByText("has dealt with").count()).toBe(0);

  await say("Please");
  await press("Approve");
  await sees("Payments has dealt with order 7.");
});
