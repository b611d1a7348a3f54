import { agent, type Store, tool } from "troupe";
import { scriptedModel, storeContract } from "troupe/testing";
import { expect, test } from "vitest";
import { start } from "./world.ts";

/** The exported contract, and a run on the store. `newStore` gives an empty one. */
export function testStore(newStore: () => Store | Promise<Store>) {
  storeContract(newStore, test);

  test("bytes and NUL characters reach a run that another runtime resumes", async () => {
    const store = await newStore();
    const odd = { bytes: new Uint8Array([0xff, 0, 0xfe]), buffer: Buffer.from([0xc3, 0x28]), text: "a\0b" };
    const tools = [
      tool({ name: "scan", execute: () => odd, stopsRun: true }),
      tool({ name: "file", execute: () => "Filed.", needsApproval: true }),
    ];
    const model = scriptedModel([{ toolCalls: [{ name: "scan" }, { name: "file" }] }]);
    const agents = [agent({ name: "desk", model, tools })];

    const { id, pending } = await (await start({ agents, store })).run("desk", "a\0b", { metadata: odd });
    const run = await (await start({ agents, store })).resume(id, { [pending[0].id]: { approve: true } });
    expect(run).toMatchObject({ status: "SUCCEEDED", input: "a\0b" });
    expect([run.metadata, run.output]).toStrictEqual([odd, odd]);
  });
}
