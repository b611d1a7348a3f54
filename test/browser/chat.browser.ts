import { spawn } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { sharedBrowser } from "./chromium.ts";

const open = sharedBrowser();

/** A way to the same page, whose connections can be cut. */
async function throughProxy(link: string) {
  const sockets: Socket[] = [];
  const proxy = createServer((client) => {
    const server = connect(Number(new URL(link).port), "127.0.0.1");
    for (const socket of [client, server]) sockets.push(socket.on("error", () => {}));
    client.pipe(server).pipe(client);
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void proxy.close());
  await once(proxy, "listening");
  const cut = () => {
    for (const socket of sockets.splice(0)) socket.destroy();
  };
  return { link: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}/`, cut };
}

async function askTheShop() {
  const shop = spawn(process.execPath, ["--import", "tsx", "examples/chat/shop.ts"], { stdio: ["ignore", "pipe", 2] });
  onTestFinished(() => void shop.kill());
  const [customerLink, managerLink] = String(await once(shop.stdout, "data")).match(/http\S+/g);
  const { link, cut } = await throughProxy(customerLink);
  const customer = await open(link);
  await customer.page.getByLabel("Message").fill("Refund order 7");
  await customer.press("Send");
  await customer.sees("Working");
  return { customer, managerLink, cut };
}

test("a customer asks, refreshes in mid-run, and sees the result once a manager has approved", async () => {
  const { customer, managerLink } = await askTheShop();
  await customer.page.reload();
  await customer.sees("Waiting for a manager");

  const manager = await open(managerLink);
  await manager.page.getByRole("link", { name: "Inbox" }).click();
  await manager.press("Approve");
  await customer.sees("Order 7 is refunded.");

  const shown = () => customer.page.locator("article p, article fieldset").allTextContents();
  const expected = [
    "Refund order 7",
    "Let me look.",
    'look_up{"order":7} → {"total":40}',
    'refund{"order":7} → {"refunded":40}',
    "Order 7 is refunded.",
  ];
  expect(await shown()).toEqual(expected);
  await customer.page.reload();
  await expect.poll(shown, { timeout: 15_000 }).toEqual(expected);
});

test("a message whose connection was cut goes on, and shows nothing twice", async () => {
  const { customer, cut } = await askTheShop();
  cut();
  await customer.sees("Waiting for a manager");
  expect(await customer.page.locator("article legend").allTextContents()).toEqual(["look_up", "refund"]);
});

test("the Stop button cancels the run", async () => {
  const { customer } = await askTheShop();
  await customer.press("Stop");
  await customer.sees("The run ended before this call had a result.");
});
