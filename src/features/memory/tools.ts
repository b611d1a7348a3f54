import { z } from "zod";
import { callerOf } from "../../tools/context.ts";
import { type Tool, type ToolContext, tool } from "../../tools/tool.ts";
import type { MemoryBank } from "./bank.ts";
import { noteWish } from "./handover.ts";
import { kindOf, textSchema } from "./memory.ts";
import type { MemoryConfig } from "./options.ts";
import { linesOf } from "./recall.ts";
import type { MemoryState } from "./service.ts";

function bankFor(toolContext: ToolContext): MemoryBank {
  const { setting } = callerOf<MemoryState>(toolContext);
  return setting.services.memory.bankOf(setting.agent.name, setting, setting.agent.memory);
}

function checkUser({ userId }: ToolContext): void {
  if (userId === undefined) throw new Error("This conversation has no known user, so it has no personal memory.");
}

/** The model names no user: each tool works on the memory of the run's own. */
export function memoryTools({ kinds }: MemoryConfig): Tool[] {
  const search = tool({
    name: "search_memory",
    description: "Search your long-term memory. Gives the user's profile and the best matches, each with its id.",
    inputSchema: z.object({ query: textSchema }),
    effect: "read",
    alwaysOffered: true,
    async execute({ query }, context) {
      const bank = bankFor(context);
      const lists = await Promise.all([bank.search(query, { signal: context.signal }), bank.profile()]);
      return linesOf(lists.flat(), callerOf<MemoryState>(context).setting.guard);
    },
  });
  const kind = kinds.find((each) => each === "memory" || each === "learning");
  const remember =
    kind &&
    tool({
      name: "remember",
      description: "Keep one fact about the user for later conversations. Write a sentence that stands alone.",
      inputSchema: z.object({ text: textSchema }),
      effect: "idempotent",
      alwaysOffered: true,
      execute({ text }, toolContext) {
        checkUser(toolContext);
        const { context, call } = callerOf(toolContext);
        noteWish(context, call, { remember: { kind, text } });
        return "It will be kept once this task is done, unless it is unsafe to keep.";
      },
    });
  const forget =
    kinds.some((each) => each !== "culture") &&
    tool({
      name: "forget",
      description: "Erase one memory of the user. Find its id with search_memory.",
      inputSchema: z.object({ id: z.string() }),
      effect: "idempotent",
      alwaysOffered: true,
      async execute({ id }, toolContext) {
        checkUser(toolContext);
        if (kindOf(id) === "culture") throw new Error("All users share that memory, so it cannot be erased from here.");
        if (!(await bankFor(toolContext).get(id))) throw new Error("The user has no memory with that id.");
        const { context, call } = callerOf(toolContext);
        noteWish(context, call, { forget: id });
        return "It will be erased once this task is done.";
      },
    });
  return [search, remember, forget]
    .filter((each) => typeof each === "object")
    .map((each) => ({ ...each, isInternal: true }));
}
