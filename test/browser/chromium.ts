import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type Browser, chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";

function findChromium() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const places = ["chromium", "chromium-browser"].flatMap((name) => folders.map((folder) => join(folder, name)));
  return process.env.CHROMIUM || places.find(existsSync);
}

function installChromium() {
  const apt = [...(process.getuid?.() === 0 ? [] : ["sudo", "-n"]), "apt-get"];
  try {
    for (const step of [["update"], ["install", "--yes", "--no-install-recommends", "chromium"]])
      execFileSync(apt[0], [...apt.slice(1), ...step], { stdio: "inherit" });
  } catch (cause) {
    throw new Error("Debian's Chromium could not be installed. Install one, and name it in CHROMIUM.", { cause });
  }
  return findChromium();
}

/** One browser for a file. A page opened with the result fails its test if it throws or asks another server. */
export function sharedBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    browser = await chromium.launch({
      executablePath: findChromium() ?? installChromium(),
      // The browser's own background calls go nowhere either.
      args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    });
  }, 600_000);
  afterAll(() => browser?.close());

  return async (link: string) => {
    const page = await (await browser.newContext()).newPage();
    page.setDefaultTimeout(15_000);
    const requests: string[] = [];
    const faults: string[] = [];
    page.on("request", (request) => requests.push(request.url()));
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (line) => line.text().includes("Content Security Policy") && faults.push(line.text()));
    onTestFinished(async () => {
      await page.context().close();
      expect(new Set(requests.map((url) => new URL(url).origin))).toEqual(new Set([new URL(link).origin]));
      expect(faults).toEqual([]);
    });
    await page.goto(link);
    // By Tab and Enter, so that every test also shows that it can be done by keyboard alone.
    const press = async (name: string) => {
      const button = page.getByRole("button", { name, exact: true }).last();
      await button.click({ trial: true });
      while (!(await button.evaluate((element) => element === document.activeElement)))
        await page.keyboard.press("Tab");
      await page.keyboard.press("Enter");
    };
    const sees = (text: string | RegExp) => page.getByText(text).first().waitFor();
    return { page, requests, press, sees };
  };
}
