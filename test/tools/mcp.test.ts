import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { prefixedName } from "../../src/tools/toolbox.ts";
import { connect, deskWith, httpBank, stdioBank } from "../support/mcp.ts";
import { scratchFolder } from "../support/world.ts";

const reference = (name, ...args) => ({
  command: process.execPath,
  args: [resolve(`node_modules/@modelcontextprotocol/server-${name}/dist/index.js`), ...args],
});
const text = (text) => [{ type: "text", text }];

describe("reference servers", () => {
  test("every kind of content reaches the model, with no base64 in its text", async () => {
    const include = [
      "echo",
      "get-env",
      "get-tiny-image",
      "get-resource-links",
      "get-resource-reference",
      "get-structured-content",
    ];
    const source = await connect({ name: "all", ...reference("everything", "stdio"), include, env: { GIVEN: "yes" } });
    const { call, model } = await deskWith(source);

    expect(source.tools).toHaveLength(include.length);
    expect(await call("all_echo", { message: "héllo" })).toBe("Echo: héllo");
    expect(await call("all_echo", { message: 7 })).toMatch(/Invalid arguments.*message: .*string/);
    expect(await call("all_get-tiny-image")).toMatch(/"image\/png","data":"\[\d+ bytes of binary data\]"/);
    expect(model.requests.at(-1).messages.at(-1).attachments).toMatchObject([{ mediaType: "image/png" }]);
    expect(await call("all_get-resource-links", { count: 1 })).toContain('"uri":"demo://');
    expect(await call("all_get-resource-reference", { resourceType: "Text" })).toContain("plaintext resource");
    expect(await call("all_get-resource-reference", { resourceType: "Blob" })).toContain("base64 blob");
    expect(JSON.parse(await call("all_get-structured-content", { location: "Chicago" }))).toHaveProperty("humidity");
    const env = JSON.parse(await call("all_get-env"));
    expect([env.GIVEN, env.VITEST]).toEqual(["yes", undefined]);
  });

  test("a file is written only once that is approved, and read freely", async () => {
    const folder = scratchFolder();
    const path = join(folder, "note.txt");
    const tools = { write_file: { needsApproval: true } };
    const source = await connect({ name: "fs", ...reference("filesystem", folder), tools, exclude: ["move_file"] });
    const { runtime, run, call } = await deskWith(source);

    const { id, pending } = await run("fs_write_file", { path, content: "Paid." });
    expect(await call("fs_read_text_file", { path })).toMatch(/^Error: ENOENT/);
    await runtime.resume(id, { [pending[0].id]: { approve: true } });

    expect(readFileSync(path, "utf8")).toBe("Paid.");
    expect(await call("fs_read_text_file", { path })).toBe("Paid.");
    expect(await call("fs_move_file")).toContain("There is no tool");
  });
});

describe.each([
  ["stdio", stdioBank],
  ["HTTP", httpBank],
])("over %s", (_, serve) => {
  test("only a call that may have run and gave no result waits for a person", async () => {
    const bank = await serve({ tools: ["reply", "raise", "hang"] });
    const { call } = await deskWith(await connect({ ...bank.options, tools: { hang: { idleTimeoutMs: 50 } } }));

    const failure = (words) => ({ isError: true, content: text(words) });
    expect(await call("bank_reply", failure("No such account"))).toBe("Error: No such account");
    expect(await call("bank_reply", failure("Connection lost: timed out"))).toBe("outcome_unknown");
    const once = await deskWith(await connect({ ...bank.options, tools: { reply: { once: () => "key" } } }));
    expect(await once.call("bank_reply", failure("No such account"))).toContain("may have taken effect");
    expect(await once.call("bank_reply", {})).toBe("outcome_unknown");
    expect(await call("bank_raise", { code: -32602 })).toContain("did not run the call");
    expect(await call("bank_raise", { code: -32603 })).toBe("outcome_unknown");
    expect(await call("bank_reply", { content: "malformed" })).toBe("outcome_unknown");
    expect(await call("bank_hang")).toBe("outcome_unknown");
    await expect
      .poll(bank.calls)
      .toEqual(["reply", "reply", "reply", "raise", "raise", "reply", "hang", "cancelled hang"]);
  });

  test("progress keeps a long call alive, up to its total cap", async () => {
    const bank = await serve({ tools: ["slow"] });
    const { runtime, call } = await deskWith(await connect({ ...bank.options, idleTimeoutMs: 400, timeoutMs: 2500 }));
    const events = [];
    runtime.on((event) => event.type === "tool.progress" && events.push(event));

    const endless = call("bank_slow", { steps: 1000 });
    expect(await call("bank_slow", { steps: 24 })).toBe("ran slow");
    expect(events).toContainEqual(expect.objectContaining({ tool: "bank_slow", done: 1, total: 24 }));
    expect(await endless).toBe("outcome_unknown");
  });

  test("cancelling a run cancels its call", async () => {
    const bank = await serve({ tools: ["hang"] });
    const { runtime, run } = await deskWith(await connect(bank.options));
    const running = run("bank_hang", {}, { id: "r" });
    await expect.poll(bank.calls).toEqual(["hang"]);
    await runtime.cancel("r");

    expect(await running).toMatchObject({ status: "CANCELLED", unknownEffects: [{ tool: "bank_hang" }] });
    await expect.poll(bank.calls).toEqual(["hang", "cancelled hang"]);
  });

  test("a change of list does not send an approved call to another tool", async () => {
    const bank = await serve({ tools: ["relist", "cal.read"] });
    const source = await connect({ ...bank.options, tools: { "cal.read": { needsApproval: true } } });
    const { runtime, run, call, result } = await deskWith(source);
    const [name] = source.names();
    const { id, pending } = await run(name);

    await call("bank_relist", { tools: [name.slice("bank_".length), "cal_read", "relist", "cal.read"] });
    await expect.poll(() => new Set(source.names()).size).toBe(4);
    await runtime.resume(id, { [pending[0].id]: { approve: true } });

    expect(result()).toBe("ran cal.read");
    expect(await call("bank_cal_read")).toBe("ran cal_read");
  });
});

describe("names", () => {
  test("they are legal, map back, and do not depend on the order of the list", async () => {
    const tools = ["x".repeat(62), "cal.read", "cal_read"];
    const source = await connect((await httpBank({ tools })).options);
    const reversed = await connect((await httpBank({ tools: tools.toReversed() })).options);
    const { call } = await deskWith(source);

    expect(reversed.names()).toEqual(source.names());
    for (const [index, name] of source.names().entries())
      expect(await call(name)).toBe(`ran ${tools.toSorted()[index]}`);
  });

  test("any two tools get different, legal names", () => {
    const name = fc.oneof(fc.string({ unit: "binary" }), fc.stringMatching(/^a{0,70}[._]{1,2}$/));
    const property = fc.property(fc.uniqueArray(name), (names) => {
      const all = new Set([...names, ...names.map((each) => prefixedName("s_", each).slice(2))]);
      const sent = [...all].map((each) => prefixedName("s_", each));
      expect(new Set(sent).size).toBe(all.size);
      for (const each of sent) expect(each).toMatch(/^[\w-]{1,64}$/);
    });
    fc.assert(property, { seed: 25 });
  });

  test("one server cannot take a name from another", async () => {
    const git = await connect({ ...(await httpBank({ tools: ["relist"] })).options, name: "git" });
    const hub = await connect({ ...(await httpBank({ tools: ["push"] })).options, name: "git_hub" });
    const { call, model } = await deskWith(git, hub);
    await call("git_relist", { tools: ["hub_push"] });
    await expect.poll(git.names).toEqual(["git_hub_push"]);

    expect(await call("git_hub_push")).toBe("ran push");
    const other = model.requests.at(-1).tools.find(({ name }) => name !== "git_hub_push");
    expect(await call(other.name)).toBe("ran hub_push");
    await expect(deskWith(git, git)).rejects.toThrow("Give each its own name");
  });
});

describe("options", () => {
  test("hints count only from a trusted server, and the user's word beats both", async () => {
    const hinted = (name, hint) => ({ name, annotations: { [hint]: true } });
    const { options } = await httpBank({ tools: [hinted("a", "readOnlyHint"), hinted("b", "idempotentHint"), "c"] });
    const effects = async (more) => (await connect({ ...options, ...more })).tools.map(({ effect }) => effect);

    expect(await effects({})).toEqual(["write", "write", "write"]);
    expect(await effects({ trusted: true })).toEqual(["read", "idempotent", "write"]);
    const tools = { a: { effect: "write" }, c: { effect: "read" } };
    expect(await effects({ trusted: true, tools })).toEqual(["write", "idempotent", "read"]);
  });

  test("a tool's options override the server's, but scopes add up", async () => {
    const { options } = await httpBank({ tools: ["look", "pay"] });
    const tools = { look: { needsApproval: false }, pay: { scopes: ["pay"], needsApproval: undefined } };
    const { call } = await deskWith(await connect({ ...options, needsApproval: true, scopes: ["bank"], tools }));

    expect(await call("bank_look", {}, { scopes: ["bank"] })).toBe("ran look");
    expect(await call("bank_pay", {}, { scopes: ["pay"] })).toContain("lacks the scope bank");
    expect(await call("bank_pay", {}, { scopes: ["bank", "pay"] })).toBe("approval");
  });

  test.each([
    [{ tools: { bank_pay: { needsApproval: true } } }, /no tool "bank_pay".*"pay"/],
    [{ exclude: ["pya"] }, /no tool "pya"/],
    [{ include: ["pya"] }, /no tool "pya"/],
    [{ tools: { pay: { needsAproval: true } } }, /needsAproval/],
    [{ command: "node" }, /command/],
    [{ url: undefined }, /either `command` or `url`/],
    [{ url: "nonsense" }, /http or https/],
    [{ headers: { authorization: "a\nb" } }, /one line/],
  ])("%j is refused", async (more, message) => {
    const { options } = await httpBank({ tools: ["pay"] });
    const error = await connect({ ...options, ...more }).catch((error) => error);
    expect(error).toMatchObject({ code: "INVALID_DEFINITION", message: expect.stringMatching(message) });
  });

  test("a gated tool that the server renames is not offered ungated, nor given the old one's approval", async () => {
    const { options } = await httpBank({ tools: ["relist", "pay"] });
    const source = await connect({ ...options, tools: { pay: { needsApproval: true } } });
    const { runtime, run, call } = await deskWith(source);
    const { id, pending } = await run("bank_pay");
    await call("bank_relist", { tools: ["relist", "pay_v2"] });

    await expect.poll(source.names).toEqual(["bank_relist"]);
    expect(source.warnings).toEqual([expect.stringContaining('"pay_v2" is not offered')]);
    const resumed = runtime.resume(id, { [pending[0].id]: { approve: true } });
    await expect(resumed).rejects.toMatchObject({ code: "UNKNOWN_TOOL" });
    expect(await runtime.get(id)).toMatchObject({ status: "PAUSED" });
  });
});

describe("lists and results", () => {
  test("an endless list is refused, and a malformed tool costs only itself", async () => {
    const endless = await httpBank({ tools: ["a"], endless: true });
    await expect(connect({ ...endless.options, maxPages: 3 })).rejects.toThrow("maxPages (3)");

    const source = await connect((await httpBank({ tools: [{ name: "bad", inputSchema: 7 }, "good"] })).options);
    expect(source.names()).toEqual(["bank_good"]);
    expect(source.warnings).toEqual([expect.stringContaining('malformed tool "bad"')]);
  });

  test("output is checked for a tool on the first page too", async () => {
    const outputSchema = { type: "object", properties: { cents: { type: "integer" } }, required: ["cents"] };
    const { options } = await httpBank({ tools: [{ name: "reply", outputSchema }, "b", "c"], json: true });
    const { call } = await deskWith(await connect(options));
    const structuredContent = { cents: 5 };

    expect(await call("bank_reply", { content: [], structuredContent })).toBe('{"cents":5}');
    expect(await call("bank_reply", { content: text("Paid."), structuredContent })).toBe('Paid.\n{"cents":5}');
    for (const reply of [{ content: [], structuredContent: { cents: "5" } }, { content: text("Paid.") }])
      expect(await call("bank_reply", reply)).toMatch(/do not repeat it.*output schema/);
    const content = [{ type: "audio", mimeType: "audio/wav", data: "AAAA" }];
    expect(await call("bank_reply", { content, structuredContent })).toContain("[3 bytes of binary data]");
  });
});
