import { writeFileSync } from "node:fs";
import { agent, openai } from "troupe";
import { expect, onTestFinished, test, vi } from "vitest";
import { payer } from "../support/cast.ts";
import { recordingLogger, scratchFolder, start } from "../support/world.ts";

function inFolderWithConfig(text: string) {
  const before = process.cwd();
  process.chdir(scratchFolder());
  onTestFinished(() => process.chdir(before));
  writeFileSync("troupe.config.json", text);
}

test("options override troupe.config.json, which overrides the defaults, and all are logged at start", async () => {
  inFolderWithConfig('\uFEFF{\r\n"workers": 3, "maxQueued": 7}\r\n');
  const logger = recordingLogger();
  const { settings } = await start({ workers: 5, maxQueued: undefined, logger });
  expect(settings).toMatchObject({ workers: 5, maxQueued: 7, slotsPerWorker: 1 });
  expect(logger.lines[0]).toMatchObject({ msg: "runtime started", settings });
});

test.each([
  ['{"wrokers": 3}', "wrokers"],
  ['{"workers": "3"}', "workers"],
  ['{"workers": -1}', "workers"],
  ['{"workers": 3,}', "JSON"],
  ["[]", "object"],
])("the config %s is refused, naming the file and the cause", async (text, cause) => {
  inFolderWithConfig(text);
  const message = expect.stringMatching(`troupe.config.json.*${cause}`);
  await expect(start({})).rejects.toMatchObject({ code: "INVALID_OPTION", message });
});

async function logOf(logLevel, desk = payer({ execute: () => "secret result" })) {
  const write = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  await (await start({ agents: [desk], logLevel, modelRetryDelayMs: 1 })).run(desk, "secret input", { id: "it" });
  return write.mock.calls.map(([line]) => String(line));
}

test("by default a run logs nothing", async () => {
  expect(await logOf(undefined)).toEqual([]);
});

test("info logs the chain under the run's id, without content", async () => {
  const [, ...lines] = await logOf("info");
  expect(lines.map((line) => JSON.parse(line).runId)).toEqual(lines.map(() => "it"));
  expect(lines.join("")).toMatch(/RUNNING.*model.finished.*tool.finished.*SUCCEEDED/s);
  expect(lines.join("")).not.toMatch(/secret|Paid/);
});

test("debug logs what models and tools were given and gave", async () => {
  expect((await logOf("debug")).join("")).toMatch(/secret input.*secret result.*Paid\./s);
});

test("a key is never logged", async () => {
  const model = openai("any", { baseURL: "http://127.0.0.1:1/v1", apiKey: "sk-never-logged" });
  const log = (await logOf("debug", agent({ name: "keyed", model }))).join("");
  expect(log).toContain("FAILED");
  expect(log).not.toContain("sk-never-logged");
});
