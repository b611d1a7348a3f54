import { openai } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { project } from "../support/cli.ts";
import { payAcrossRestart, payDesk, runOnce } from "../support/desk.ts";
import { mockOpenAI } from "../support/mock-openai.ts";
import { message, responding } from "../support/responses.ts";
import { start } from "../support/world.ts";

const data = new Uint8Array([255, 0, 254]);
const image = { data, mediaType: "image/png" };
const pdf = { data, mediaType: "application/pdf", name: "bill.pdf" };
const linked = { url: "http://127.0.0.1/bill.pdf", mediaType: "application/pdf" };
const file = { filename: "bill.pdf", file_data: "data:application/pdf;base64,/wD+" };
const chatParts = [
  { type: "text", text: "Pay order 7" },
  { type: "image_url", image_url: { url: "data:image/png;base64,/wD+" } },
  { type: "file", file },
];

test("bytes that are not text come back from the store unchanged", async () => {
  const script = [{ toolCalls: [{ name: "pay", args: { order: "7" } }] }, "Done."];
  const after = scriptedModel(script);
  await payAcrossRestart(scriptedModel(script), after, { attachments: [image, linked] });
  expect(after.requests[0].messages[0].content).toEqual([
    { type: "text", text: "Pay order 7" },
    { type: "attachment", ...image },
    { type: "attachment", ...linked },
  ]);
});

test("each API gets attachments in its own form, and Chat refuses a file by URL", async () => {
  const { baseURL, requests } = await mockOpenAI(["Seen.", responding([message("Seen.")])]);
  const run = (api, attachments) => runOnce(payDesk(openai("m", { baseURL, api })).desk, { attachments });
  await run("chat", [image, pdf]);
  await run("responses", [image, pdf, linked]);
  expect(requests[0].body.messages[0].content).toEqual(chatParts);
  expect(requests[1].body.input[0].content).toMatchObject([
    { type: "input_text" },
    { type: "input_image", image_url: "data:image/png;base64,/wD+" },
    { type: "input_file", ...file },
    { type: "input_file", file_url: linked.url },
  ]);
  expect((await run("chat", [linked])).error.message).toContain("no file by URL");
});

test("an id joins its run only with the same attachments, and their size counts", async () => {
  const { desk } = payDesk(scriptedModel(["Seen."]));
  const runtime = await start({ agents: [desk], maxInputBytes: 1000 });
  const run = (id, ...attachments) => runtime.run(desk, "Look", { id, attachments });
  await run("a", image);
  expect((await run("a", { ...image, data: Buffer.from(data) })).output).toBe("Seen.");
  await expect(run("a", pdf)).rejects.toMatchObject({ code: "ID_CONFLICT" });
  await expect(run("a")).rejects.toMatchObject({ code: "ID_CONFLICT" });
  expect((await run("b", { ...image, data: new Uint8Array(1000) })).error.code).toBe("INPUT_TOO_LARGE");
});

test.each([
  { data },
  { mediaType: "image/png" },
  { ...image, url: linked.url },
  { ...linked, url: "bill.pdf" },
  { ...image, data: "text" },
])("a malformed attachment is refused: %#", async (attachment) => {
  await expect(runOnce(payDesk(scriptedModel([])).desk, { attachments: [attachment] })).rejects.toMatchObject({
    code: "INVALID_OPTION",
  });
});

test("troupe run attaches files, and names one that it cannot read", async () => {
  const { baseURL, requests } = await mockOpenAI("Seen.");
  const source = 'import { agent } from "troupe"; export default agent({ name: "desk", model: "openai/m" });';
  const { troupe } = project(
    { "desk.mjs": source, "a.png": Buffer.from(data), "bill.pdf": Buffer.from(data) },
    { OPENAI_BASE_URL: baseURL },
  );
  expect((await troupe("run", "desk.mjs", "Pay order 7", "--attach", "a.png", "--attach", "bill.pdf")).code).toBe(0);
  expect(requests[0].body.messages[0].content).toEqual(chatParts);
  expect((await troupe("run", "desk.mjs", "Hi", "--attach", "gone.png")).stderr).toContain("Cannot attach gone.png");
});
