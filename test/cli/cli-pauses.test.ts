import { expect, test } from "vitest";
import { offered, project } from "../support/cli.ts";

const deskCalling = (...names) => ({
  "a.js": `
    import { agent, tool } from "troupe";
    import { scriptedModel } from "troupe/testing";
    import { z } from "zod";
    const needsInput = z.object({ zip: z.string().describe("Postal code"), boxes: z.int(), note: z.string().optional() });
    const tools = [
      tool({ name: "label", needsInput, execute: (_, { userInput }) => userInput }),
      tool({ name: "inspect", external: true }),
    ];
    export default agent({ name: "desk", tools, model: scriptedModel([
      { toolCalls: ${JSON.stringify(names.map((name) => ({ name })))} },
      ({ messages }) => "Got " + messages.filter(({ role }) => role === "tool").map(({ content }) => content).join(" | "),
    ]) });`,
});

test("flags answer input and external pauses, and a command pasted unfilled answers nothing", async () => {
  const { troupe, shell } = project(deskCalling("label", "inspect", "inspect"));
  const resume = (...flags) => troupe("resume", "a.js", "r", ...flags);
  const { stderr } = await troupe("run", "a.js", "Return", "--id", "r");
  expect(stderr).toMatch(/zip \(string\): Postal code\n.*boxes \(integer\)\n.*note \(string, optional\)/);

  const result = offered(stderr, "Fill in the result");
  expect(await shell(result)).toMatchObject({ code: 2, stderr: expect.stringContaining("--result is empty") });
  expect(await resume("--result", "Fine")).toMatchObject({ code: 2, stderr: expect.stringContaining("--for") });
  expect((await shell(result.replace("''", "Fine"))).code).toBe(3);
  const rounded = await resume("--values", '{"zip":"01","boxes":1234567890123456789}');
  expect(rounded).toMatchObject({ code: 2, stderr: expect.stringContaining("19 digits") });
  const done = await resume("--values", '{"zip":"01","boxes":2}', "--error", "Lost");
  expect(done.stdout).toBe('Got {"zip":"01","boxes":2} | Fine | Error: Lost\n');
});

test("at a terminal, input is asked for field by field", async () => {
  const { child, shows, ended } = project(deskCalling("label", "inspect")).atTerminal("run", "a.js", "Return");
  const dialogue = [
    ["[l]ater?", "v"],
    ["zip:", "12345"],
    ["boxes:", "2"],
    ["note:", ""],
    ["[r]esult", "r"],
    ["Result:", "Fine"],
  ];
  for (const [prompt, reply] of dialogue) {
    await shows(prompt);
    child.stdin.write(`${reply}\r`);
  }
  expect((await ended).stdout).toContain('Got {"zip":"12345","boxes":2} | Fine');
});
