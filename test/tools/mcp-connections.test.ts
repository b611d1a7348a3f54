import { spawn } from "node:child_process";
import { once } from "node:events";
import { describe, expect, onTestFinished, test } from "vitest";
import { connect, deskWith, httpBank, stdioBank } from "../support/mcp.ts";

/** Gives how the script ended. It has no IPC channel, which could keep it alive. */
async function runScript(options, ending) {
  const args = ["test/support/mcp-script.mjs", JSON.stringify({ options, ending })];
  const child = spawn(process.execPath, args, { stdio: ["ignore", "ignore", "inherit"] });
  onTestFinished(() => void child.kill("SIGKILL"));
  const [code, signal] = await once(child, "exit");
  return signal ?? code;
}

describe("HTTP", () => {
  test.each([400, 404])(
    "calls refused with %i after a restart share one handshake, and run once",
    async (goneStatus) => {
      const bank = await httpBank({ tools: ["pay"], goneStatus });
      const { call } = await deskWith(await connect({ ...bank.options, headers: { authorization: "Bearer t" } }));
      await call("bank_pay");
      bank.stop();
      expect(await call("bank_pay")).toMatch(/did not run the call.*ECONNREFUSED/);
      await bank.restart();

      expect(await Promise.all([1, 2, 3, 4, 5].map(() => call("bank_pay")))).toEqual(Array(5).fill("ran pay"));
      expect([bank.handshakes, bank.calls().length, bank.authorization]).toEqual([2, 6, "Bearer t"]);
    },
  );

  test("a failed reconnect does not spoil the next", async () => {
    const bank = await httpBank({ tools: ["pay"] });
    const { call } = await deskWith(await connect(bank.options));
    bank.sessions.clear();
    bank.intercept = (request, response) => !request.headers["mcp-session-id"] && response.writeHead(502).end();
    expect(await call("bank_pay")).toContain("did not run the call");
    bank.intercept = undefined;

    expect(await call("bank_pay")).toBe("ran pay");
    expect(bank.calls()).toEqual(["pay"]);
  });

  test.each([false, true])("a write that is cut off is not sent again (JSON replies: %s)", async (json) => {
    const bank = await httpBank({ tools: ["hang"], json });
    const { call } = await deskWith(await connect(bank.options));
    const outcome = call("bank_hang");
    await expect.poll(bank.calls).toEqual(["hang"]);
    bank.stop();
    await bank.restart();

    expect(await outcome).toBe("outcome_unknown");
    expect(bank.calls()).toEqual(["hang"]);
  });

  test.each([
    [401, /did not run the call: HTTP 401/],
    [429, /did not run the call: HTTP 429/],
    [502, /^outcome_unknown$/],
  ])("status %i gives %s", async (status, outcome) => {
    const bank = await httpBank({ tools: ["pay"] });
    const { call } = await deskWith(await connect(bank.options));
    bank.intercept = (_, response) => response.writeHead(status).end("timed out");
    expect(await call("bank_pay")).toMatch(outcome);
  });

  test("a server that falls silent half-way through the handshake is given up on", async () => {
    const bank = await httpBank({ tools: ["pay"] });
    bank.intercept = (request) => request.headers["mcp-session-id"];
    const connecting = connect({ ...bank.options, connectTimeoutMs: 200, closeGraceMs: 50 });
    await expect(connecting).rejects.toThrow("connectTimeoutMs (200)");
  });

  test("a script that closes its runtime ends its session, and exits", async () => {
    const bank = await httpBank({ tools: ["pay"] });
    expect(await runScript(bank.options, "close")).toBe(0);
    expect([bank.calls(), bank.sessions.size]).toEqual([["pay"], 0]);
  });
});

describe("stdio", () => {
  const stubborn = (more = {}) => stdioBank({ tools: ["pay"], stubborn: true, ...more });

  test("a server that dies in a write leaves it to a person, and is started again for the next call", async () => {
    const bank = stdioBank({ tools: ["die", "pay"] });
    const source = await connect(bank.options);
    const { call } = await deskWith(source);

    expect(await call("bank_die")).toBe("outcome_unknown");
    expect(await call("bank_pay")).toBe("ran pay");
    expect(bank.calls()).toEqual(["die", "pay"]);
    expect(source.warnings).toEqual([expect.stringContaining("code 3")]);
  });

  test("a message over the limit ends the connection, and says so", async () => {
    const source = await connect({ ...stdioBank({ tools: ["reply"] }).options, maxMessageBytes: 1000 });
    const { call } = await deskWith(source);
    expect(await call("bank_reply", { content: [{ type: "text", text: "x".repeat(2000) }] })).toBe("outcome_unknown");
    expect(source.warnings).toEqual([expect.stringContaining("maxMessageBytes")]);
  });

  test("close ends a wrapper and its stubborn server, and a call does not bring them back", async () => {
    const bank = stubborn();
    const source = await connect(bank.options);
    const { call } = await deskWith(source);
    expect(bank.running()).toEqual([true, true]);
    await source.close();

    expect(await call("bank_pay")).toContain("has been closed");
    expect(bank.running()).toEqual([false, false]);
  });

  test("the last runtime to close ends the server, and a later one starts it again", async () => {
    const bank = stubborn();
    const source = await connect(bank.options);
    const [first, second] = [await deskWith(source), await deskWith(source)];
    await first.runtime.close();
    expect(await second.call("bank_pay")).toBe("ran pay");
    await second.runtime.close();
    expect(bank.running()).toEqual([false, false]);

    // This one closes in the middle of its handshake.
    await (await deskWith(source)).runtime.close();
    expect(await (await deskWith(source)).call("bank_pay")).toBe("ran pay");
    expect(source.warnings).toEqual([]);
  });

  test.each([
    ["MCP_UNAVAILABLE", { mute: true }, { connectTimeoutMs: 2000 }],
    ["INVALID_DEFINITION", {}, { exclude: ["pya"] }],
  ])("nothing is left running after %s", async (code, state, more) => {
    const bank = stubborn(state);
    await expect(connect({ ...bank.options, ...more })).rejects.toMatchObject({ code });
    expect(bank.running()).toEqual([false, false]);
  });

  test.each([
    [{ command: "./no-such-server" }, /ENOENT/],
    [{ command: "sh", args: ["-c", "echo no token >&2; exit 2"] }, /code 2.*no token/],
  ])("a server that does not start says why: %j", async (options, message) => {
    const error = await connect({ name: "bank", ...options }).catch((error) => error);
    expect(error).toMatchObject({ code: "MCP_UNAVAILABLE", message: expect.stringMatching(message) });
  });

  test.each(["close", "exit", "nothing", "SIGKILL"])(
    "no server outlives a script that ends with %s",
    async (ending) => {
      const bank = stubborn();
      expect(await runScript(bank.options, ending)).toBe(ending === "SIGKILL" ? ending : 0);
      expect(bank.calls()).toEqual(["pay"]);
      await expect.poll(bank.running).toEqual([false, false]);
    },
  );
});
