import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { project } from "../support/cli.ts";

const desk = (cents) => `
import { agent, policy, rules, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const refund = tool({
  name: "refund",
  inputSchema: z.object({ to: z.string(), cents: z.number() }),
  needsApproval: true,
  needsInput: z.object({ note: z.string() }),
  execute: () => "Paid to 4242 4242 4242 4242, with a copy to bob@example.com",
});
const model = scriptedModel(({ messages }) => {
  const { role, content } = messages.at(-1);
  if (role === "tool") return \`\${messages[0].content}: \${content}\`;
  return content.startsWith("Hi") ? "Hello." : { toolCalls: [{ name: "refund", args: { to: content.split(" ")[1], cents: ${cents} } }] };
});
const guards = [
  policy({ name: "emails", rule: rules.email(), action: "anonymize" }),
  policy({ name: "cards", rule: rules.card(), action: "redact" }),
];
export default agent({ name: "desk", model, tools: [refund], policies: { input: guards, tools: guards } });
`;

const files = {
  "desk.mjs": desk(1),
  "dearer.mjs": desk(2),
  "desk.eval.mjs": `
    import { scorers } from "troupe/testing";
    import desk from "./desk.mjs";
    export default { agents: { desk }, scorers: { exact: scorers.equal() } };`,
  "fill.mjs": `
    import { createRuntime } from "troupe";
    import desk from "./desk.mjs";
    const runtime = await createRuntime({ agents: [desk] });
    const onPending = ({ kind }) =>
      kind === "input" ? { values: { note: "Asked by cat@example.com" } } : { approve: true, args: { to: "dan@example.com", cents: 1 } };
    await runtime.run(desk, "Hi from ann@example.com", { sessionId: "chat" });
    await runtime.run(desk, "Refund ann@example.com on 4242 4242 4242 4242", { id: "refund", sessionId: "chat", onPending });
    await runtime.close();
    export { desk };`,
};

test("a turn under policies is replayed, and becomes a case that passes with nothing in it that they withheld", async () => {
  const { troupe, cwd } = project(files);
  expect(await troupe("check", "fill.mjs")).toMatchObject({ code: 0 });

  expect(await troupe("replay", "desk.mjs")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("2 of 2 the same"),
  });
  const changed = await troupe("replay", "dearer.mjs");
  expect(changed).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/refund +calls_changed .*"cents":1.*"cents":2/),
  });
  expect(changed.stdout).not.toContain("@example.com");

  const { stdout: line } = await troupe("export", "refund");
  expect(line).not.toMatch(/@example\.com|4242/);
  expect(JSON.parse(line)).toMatchObject({
    history: [{ role: "user" }, { role: "assistant", content: "Hello." }],
    answers: [{ kind: "input" }, { kind: "approval", answer: { args: { cents: 1 } } }],
  });
  const evaluated = (text) => {
    writeFileSync(join(cwd, "cases.jsonl"), text);
    return troupe("eval", "desk.eval.mjs", "--cases", "cases.jsonl", "--min", "1");
  };
  expect(await evaluated(line)).toMatchObject({ code: 0, stderr: "" });
  expect(await evaluated(`${line}{"input":"Hi","expected":"Bye."}`)).toMatchObject({ code: 1 });
  expect((await evaluated(`${line}\n{"inptu":1}`)).stderr).toContain("cases.jsonl, line 3");
});

test("a run with a file, steering and a `once` repeat becomes a case that passes", async () => {
  const { troupe, cwd } = project({
    ...files,
    "desk.mjs": `
      import { agent, tool } from "troupe";
      import { scriptedModel } from "troupe/testing";
      import { z } from "zod";
      export const meanwhile = {};
      const refund = tool({ name: "refund", once: () => 7, needsInput: z.object({ note: z.string() }), execute: () => "Paid" });
      const model = scriptedModel(async ({ messages }) => {
        if (messages.length > 1) return JSON.stringify(messages.map(({ role, content }) => role === "user" ? content : role));
        await meanwhile.steer?.();
        return { toolCalls: [{ name: "refund" }] };
      });
      export default agent({ name: "desk", model, tools: [refund] });`,
    "fill.mjs": `
      import { createRuntime } from "troupe";
      import desk, { meanwhile } from "./desk.mjs";
      const runtime = await createRuntime({ agents: [desk] });
      await runtime.run(desk, "Refund", { onPending: () => ({ values: { note: "Yes" } }) });
      meanwhile.steer = () => runtime.steer("again", "Hurry");
      await runtime.run(desk, "Refund", { id: "again", attachments: [{ mediaType: "image/png", data: new Uint8Array([255]) }] });
      await runtime.close();
      export { desk };`,
  });
  await troupe("check", "fill.mjs");

  const { stdout: line } = await troupe("export", "again");
  expect(JSON.parse(line)).toMatchObject({
    attachments: [{ data: "/w==" }],
    steering: [{ reply: 1, text: "Hurry" }],
    calls: [{ result: "Paid", wasDone: true }],
  });
  writeFileSync(join(cwd, "cases.jsonl"), line);
  expect(await troupe("eval", "desk.eval.mjs", "--cases", "cases.jsonl", "--min", "1")).toMatchObject({ code: 0 });
});
