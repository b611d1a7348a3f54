import { agent, policy, rules, tool } from "troupe";
import { natsStore } from "troupe/nats";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { sharedNatsServer } from "../support/nats-server.ts";
import { remote, startOn } from "../support/transport.ts";
import { collect, start, textOf } from "../support/world.ts";

const newNamespace = sharedNatsServer();
const ADA = "zq.ada@example.com";
const emails = (action) => [policy({ name: "emails", rule: rules.email(), action })];

test.each([
  [
    "a worker on the same store",
    async (desk, place = newNamespace()) => {
      await start({ agents: [desk], store: natsStore(place) });
      return start({ agents: [desk], store: natsStore(place), workers: 0 });
    },
  ],
  [
    "a remote agent",
    async (desk, place = newNamespace()) => {
      await startOn(place, [desk]);
      return startOn(place, [remote("desk")]);
    },
  ],
])("nothing that a policy redacts reaches the caller of %s", async (_, open) => {
  const model = scriptedModel([{ deltas: [...`Write to ${ADA} today.`] }]);
  const caller = await open(agent({ name: "desk", model, policies: { output: emails("redact") } }));
  const events = await collect(caller.stream("desk", "Who?"));

  expect(textOf(events)).toBe("Write to [REDACTED] today.");
  const { id } = events.at(-1).run;
  expect(JSON.stringify([events, await caller.get(id), await collect(caller.events(id))])).not.toContain("zq.");
});

test("a placeholder that one worker made is turned back by another, for the tool alone", async () => {
  const [place, sent] = [newNamespace(), []];
  const mail = tool({
    name: "mail",
    inputSchema: z.object({ to: z.string() }),
    needsApproval: true,
    execute: ({ to }) => sent.push(to),
  });
  const model = scriptedModel([
    ({ messages }) => ({ toolCalls: [{ name: "mail", args: { to: messages[0].content } }] }),
    "Sent.",
  ]);
  const desk = agent({ name: "desk", model, tools: [mail], policies: { input: emails("anonymize") } });
  const first = await start({ agents: [desk], store: natsStore(place) });
  const { id, pending } = await first.run(desk, ADA);
  await first.close();

  const second = await start({ agents: [desk], store: natsStore(place) });
  expect((await second.resume(id, { [pending[0].id]: { approve: true } })).output).toBe("Sent.");
  expect(sent).toEqual([ADA]);
  expect(JSON.stringify(model.requests)).not.toContain("zq.");
});
