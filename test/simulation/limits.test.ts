import { execFile } from "node:child_process";
import { resolve } from "node:path";
import { promisify } from "node:util";
import { agent } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { scratchFolder, start } from "../support/world.ts";

const REFUSALS = {
  input: /^INPUT_TOO_LARGE: .* maxInputBytes/,
  deepInput: /^UNSTORABLE_VALUE: The input is nested more than 1000 levels/,
  answer: /^INVALID_ANSWER: .* maxInputBytes/,
  endlessBody: /^BODY_TOO_LARGE: .* maxBodyBytes/,
  deepBody: /^INVALID_REQUEST: .* maxBodyDepth/,
  endlessReply: /^MODEL_BAD_RESPONSE: .* maxResponseBytes/,
  endlessStream: /^MODEL_BAD_RESPONSE: .* maxResponseBytes/,
  endlessLine: /^MODEL_BAD_RESPONSE: .* maxResponseBytes/,
  // These calls have happened, so their runs go on and the model is told.
  deepResult: /^SUCCEEDED: The call finished, so do not repeat it/,
  longResult: /^SUCCEEDED: x{300}$/,
  tasks: /^TASK_FAILED: .* FAN_OUT_LIMIT: .* maxTasks/,
  children: /^FAN_OUT_LIMIT: .* maxChildren/,
  depth: /^DEPTH_LIMIT: .* maxDepth/,
  file: /^UNREADABLE_DOCUMENT: .* maxDocumentBytes/,
  queue: /^QUEUE_FULL: .* maxQueued/,
};

test("in a 256 MB heap, each limit refuses with its own error, and the process goes on serving", async () => {
  const args = ["--max-old-space-size=256", resolve("test/support/past-the-limits.mjs")];
  const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: scratchFolder() });
  const lines = stdout.trim().split("\n");

  expect(Object.fromEntries(lines.map((line) => JSON.parse(line)))).toEqual({
    ...Object.fromEntries(Object.entries(REFUSALS).map(([name, refusal]) => [name, expect.stringMatching(refusal)])),
    afterwards: "SUCCEEDED: Hello.",
  });
}, 120_000);

test("the deepest input that is accepted can be sent again and read back, and any deeper one is refused", async () => {
  const desk = agent({ name: "desk", model: scriptedModel(["Hello."]) });
  const runtime = await start({ agents: [desk] });
  const send = (depth) =>
    runtime.run(desk, JSON.parse(`${'{"a":'.repeat(depth)}1${"}".repeat(depth)}`), { id: `depth-${depth}` });

  const first = await send(1000);
  expect([first.output, (await send(1000)).output, (await runtime.get(first.id)).output]).toEqual(
    Array(3).fill("Hello."),
  );
  for (const depth of [1001, 4500]) await expect(send(depth)).rejects.toMatchObject({ code: "UNSTORABLE_VALUE" });
});
