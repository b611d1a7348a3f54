import { readFileSync, writeFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { sqliteStore } from "troupe";
import { expect, test } from "vitest";
import { FORMAT_VERSION } from "../../actors/journal/entries.ts";
import { shop } from "../fixtures/shop.ts";
import { scratchStorePath, start } from "../support/world.ts";

const VERSIONS = Array.from({ length: FORMAT_VERSION }, (_, index) => index + 1);

test.each(VERSIONS)("a store of format version %i opens whole, and its runs go on", async (version) => {
  const path = scratchStorePath();
  writeFileSync(path, gunzipSync(readFileSync(new URL(`../fixtures/format-${version}.db.gz`, import.meta.url))));
  const { agents, made, model } = shop();
  const runtime = await start({ agents, store: sqliteStore(path) });
  const answer = async (id, given) => runtime.resume(id, { [(await runtime.wait(id)).pending[0].id]: given });

  expect(await runtime.get("finished")).toMatchObject({
    output: "look done",
    usage: { inputTokens: 3 },
    metadata: { bytes: new Uint8Array([0, 255]) },
  });
  expect((await runtime.wait("half-done")).pending).toMatchObject([{ kind: "outcome_unknown", tool: "charge" }]);
  expect((await answer("half-done", { result: "charged" })).output).toBe("charged");
  expect((await answer("paused", { approve: true })).output).toBe("refund done");
  expect((await answer("graph", { approve: true })).output).toEqual({
    first: { at: new Date(0), big: 1n },
    second: "refund done",
  });
  expect(made).toEqual(["refund", "refund"]);
  await expect(runtime.run("desk", "look", { id: "pruned" })).rejects.toMatchObject({ code: "RUN_PRUNED" });

  const session = { userId: "ann", sessionId: "s" };
  expect((await runtime.sessions.get(session)).state).toEqual({ last: "look" });
  await runtime.run("desk", "look", session);
  expect(model.requests.at(-2).messages.map(({ content }) => content)).toEqual([
    "look",
    "",
    "look done",
    "look done",
    "look",
  ]);
  expect(await runtime.memory.search({ agent: "friend", userId: "ann" }, "teapot")).toMatchObject([
    { text: "Ann likes teapots." },
  ]);
  expect(await runtime.knowledge("manual").search("returns")).toMatchObject([{ source: "returns" }]);
});
