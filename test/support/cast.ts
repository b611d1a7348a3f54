import { agent, type Runtime, tool } from "troupe";
import { type ScriptedReply, scriptedModel } from "troupe/testing";
import { z } from "zod";
import { gate } from "./world.ts";

export const greeter = agent({ name: "greeter", model: scriptedModel([{ deltas: ["Hel", "lo."] }]) });

export const PAY = { toolCalls: [{ name: "pay", args: {} }] };

/** An agent with one tool, `pay`, which by default it calls once. */
export function payer(options: object = {}, script: ScriptedReply[] = [PAY, "Paid."]) {
  const pay = tool({ name: "pay", description: "Pay.", inputSchema: z.object({}), execute: () => "paid", ...options });
  return agent({ name: "payer", model: scriptedModel(script), tools: [pay] });
}

/** An agent whose runs each hold a worker until the test lets go. */
export function blocker() {
  const holds: Promise<string>[] = [];
  const held = agent({
    name: "blocker",
    model: scriptedModel(({ messages }) => holds[Number(messages.at(-1)?.content)]),
  });
  async function occupy(runtime: Runtime) {
    const { open, opened } = gate<string>();
    const { id, result } = await runtime.spawn(held, String(holds.push(opened) - 1));
    const release = () => {
      open("Done.");
      return result();
    };
    return { id, release };
  }
  return { agent: held, occupy };
}
