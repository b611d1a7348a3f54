// One conversation live, resumed on either of two replicas, and from history, with both protocols' own clients.
import { setTimeout as sleep } from "node:timers/promises";
import { validateUIMessages } from "ai";
import fc from "fast-check";
import { agent, policy, rules, TroupeError, tool } from "troupe";
import { expect, test } from "vitest";
import { agUi, comparable, FOLLOW, plain, useChat } from "../support/chat.ts";
import { durableStores } from "../support/each-store.ts";
import { served } from "../support/http.ts";

const SEED = Number(process.env.FUZZ_SEED ?? 1);
const RUNS = Number(process.env.FUZZ_RUNS ?? 15);

/** Few and alike, so that one reply often begins as another does. `@` stands for the user's address. */
const words = fc.array(fc.constantFrom("a", "ab", " ", "\n", "é", " @ "), { maxLength: 3 });
const saying = { deltas: words, reasoning: fc.constantFrom([], ["Hm."], ["Hm", "m."]) };
const reply = (calls) => fc.record({ ...saying, calls, failsFirst: fc.nat(7).map((n) => n === 3) });
const script = (tools, maxLength) =>
  fc
    .tuple(
      fc.array(reply(fc.array(fc.constantFrom(...tools), { minLength: 1, maxLength: 3 })), { maxLength }),
      reply(fc.constant([])),
    )
    .map(([steps, last]) => [...steps, last]);

const stories = fc.record({
  desk: script(["quick", "slow", "unknown", "pay", "locate", "share", "nap", "helper", "helper"], 3),
  helper: script(["quick", "pay", "locate", "share"], 2),
  specialist: fc.option(script(["quick", "pay", "nap"], 2), { freq: 2, nil: undefined }),
  agent: fc.constantFrom("desk", "desk", "desk", "hooked", "masked"),
  startsWith: fc.constantFrom("useChat", "AG-UI"),
  approves: fc.boolean(),
  /** Two more pages open before the model's nth piece, on this replica, and the model waits so long. */
  opens: fc.record({ at: fc.nat(12), replica: fc.nat(1), waitMs: fc.constantFrom(0, 3, 40) }),
});

function cast(now) {
  const modelFor = (name) => ({
    id: name,
    async generate({ messages }, { onText, onReasoning }) {
      const { story, failed, beforePiece } = now;
      const turn = messages.filter(({ toolCalls }) => toolCalls?.[0]?.id.startsWith(name)).length;
      const said = story[name][turn];
      const handsOver = name === "desk" && said.calls.length === 0 && story.specialist;
      const address = /\[\w+\]/.exec(JSON.stringify(messages))?.[0] ?? "you";
      const deltas = said.deltas.map((delta) => delta.replace("@", address));
      for (const [write, pieces] of [
        [onReasoning, said.reasoning],
        [onText, deltas],
      ]) {
        for (const piece of pieces) write(await beforePiece().then(() => piece));
      }
      await beforePiece();
      if (said.failsFirst && !failed.has(said)) {
        failed.set(said, name);
        throw new TroupeError("MODEL_UNAVAILABLE", "Overloaded.");
      }
      const names = handsOver ? ["transfer_to_specialist"] : said.calls;
      const toolCalls = names.map((tool, n) => ({
        id: `${name}${turn}${n}`,
        name: tool,
        arguments: tool === "helper" ? '{"input":"Go"}' : "{}",
      }));
      return { text: deltas.join(""), toolCalls, reasoning: said.reasoning.join(""), finishReason: "stop" };
    },
  });
  const wait = (name, execute, options = {}) => tool({ name, effect: "read", execute, ...options });
  const tools = [
    wait("quick", () => ({ total: 40 })),
    wait("slow", () => sleep(10, "late")),
    wait("nap", (_, context) => context.sleep("nap", 5)),
    wait("pay", () => "paid", { needsApproval: true }),
    wait("locate", undefined, { external: true }),
    wait("share", undefined, { external: true, needsApproval: true }),
  ];
  const [helper, specialist] = ["helper", "specialist"].map((name) => agent({ name, model: modelFor(name), tools }));
  const desk = agent({ name: "desk", model: modelFor("desk"), tools, agents: [helper], handoffs: [specialist] });
  return [
    desk,
    desk.with({ name: "hooked", hooks: { post: [(answer) => `a${answer}`] } }),
    desk.with({
      name: "masked",
      policies: { input: [policy({ name: "mail", rule: rules.email(), action: "anonymize" })] },
    }),
  ];
}

/** Answers every question, as a manager elsewhere would. */
async function manage(runtime, sessionId, approve) {
  for (; ; await sleep(5)) {
    const [run] = (await runtime.list({ sessionId, roots: true })).runs;
    if (run?.error || run?.status === "SUCCEEDED") return run;
    const asked = run?.status === "PAUSED" && run.pending.find(({ kind }) => kind !== "timer");
    const answer = asked?.kind === "approval" ? { approve } : { result: "Oslo" };
    if (asked) await runtime.resume(run.id, { [asked.id]: answer }, { wait: false });
  }
}

test.each(durableStores())(
  "live, resumed and history agree, and only text that is taken back is an error, on $name",
  async ({ make }) => {
    const now = {};
    const agents = cast(now);
    const settings = { store: make().store, modelRetryDelayMs: 1 };
    const replicas = [await served(agents, { agents }, settings), await served(agents, { agents }, settings)];
    let chats = 0;

    async function agree(story) {
      const options = { id: `chat-${++chats}`, agent: story.agent, headers: FOLLOW };
      const [{ server, runtime, ann }, other] = [replicas[0], replicas[story.opens.replica].server];
      const history = async () => (await ann.get(`/v1/ui/${story.agent}/${options.id}`)).body.messages;
      const [uiPages, agUiPages, streams] = [[], [], []];
      const open = (pages, page, read) => pages.push(page) && streams.push(read(page));
      let pieces = 0;
      async function beforePiece() {
        if (pieces++ !== story.opens.at) return;
        open(uiPages, useChat(other, "ann", { ...options, messages: await history() }), (page) => page.resumeStream());
        open(agUiPages, agUi(other, "ann", undefined, options), (page) => page.runAgent());
        await sleep(story.opens.waitMs);
      }
      Object.assign(now, { story, beforePiece, failed: new Map() });

      const text = "I am ann@example.com";
      if (story.startsWith === "AG-UI") open(agUiPages, agUi(server, "ann", text, options), (page) => page.runAgent());
      else open(uiPages, useChat(server, "ann", options), (page) => page.sendMessage({ text }));
      expect(await manage(runtime, options.id, story.approves)).toMatchObject({ status: "SUCCEEDED" });
      await Promise.all(streams);

      const takenBack = [...now.failed].filter(
        ([{ deltas, reasoning }, name]) => name !== "helper" && [...deltas, ...reasoning].length,
      );
      const stored = await history();
      await validateUIMessages({ messages: stored });
      for (const page of uiPages) {
        if (takenBack.length > 0 && page.error?.message.includes("taken back")) await page.resumeStream();
        expect(page.error).toBeUndefined();
        expect(comparable(page.messages.slice(1))).toEqual(comparable(stored.slice(1)));
      }
      const fresh = agUi(other, "ann", undefined, options);
      await fresh.runAgent();
      for (const page of agUiPages) expect(plain(page.messages.slice(1))).toEqual(plain(fresh.messages.slice(1)));
    }
    await fc.assert(fc.asyncProperty(stories, agree), { seed: SEED, numRuns: RUNS, endOnFailure: true });
  },
  120_000 + RUNS * 1000,
);

test(
  "a user who answers in the chat itself ends with the messages that history has",
  async () => {
    const now = {};
    const agents = cast(now);
    const { server, runtime, boss } = await served(agents, { agents });
    let chats = 0;

    async function answerInUseChat(options, approved) {
      const handed = [];
      const page = useChat(server, "boss", { ...options, onToolCall: ({ toolCall }) => void handed.push(toolCall) });
      await page.sendMessage({ text: "Go" });
      while (!page.error && page.lastMessage.metadata.status === "PAUSED") {
        const asked = page.lastMessage.parts.findLast(({ state }) => state === "approval-requested");
        expect(asked ?? handed[0]).toBeDefined();
        if (asked) await page.addToolApprovalResponse({ id: asked.approval.id, approved });
        for (const call of handed.splice(0)) await page.addToolOutput({ ...call, output: "Oslo" });
        await page.sendMessage();
      }
      expect(page.error).toBeUndefined();
      const { messages } = (await boss.get(`/v1/ui/${options.agent}/${options.id}`)).body;
      expect(comparable(page.messages)).toEqual(comparable(messages));
    }

    async function answerInAgUi(options, approved) {
      const [page, fresh] = ["Go", undefined].map((text) => agUi(server, "boss", text, options));
      let handed = [];
      page.subscribe({
        onRunFinishedEvent({ event }) {
          handed = event.outcome.pendingToolCallIds ?? [];
        },
      });
      await page.runAgent();
      while (page.pendingInterrupts.length + handed.length > 0) {
        const payload = { approved };
        for (const toolCallId of handed)
          page.addMessage({ id: `mine ${toolCallId}`, role: "tool", toolCallId, content: "Oslo" });
        await page.runAgent({
          resume: page.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload })),
        });
      }
      await fresh.runAgent();
      expect(plain(page.messages)).toEqual(plain(fresh.messages));
    }

    async function agree(story) {
      Object.assign(now, { story, beforePiece: async () => {}, failed: { has: () => true } });
      const options = { id: `chat-${++chats}`, agent: story.agent };
      await (story.startsWith === "AG-UI" ? answerInAgUi : answerInUseChat)(options, story.approves);
      expect((await runtime.list({ sessionId: options.id, roots: true })).runs).toMatchObject([
        { status: "SUCCEEDED" },
      ]);
    }
    await fc.assert(fc.asyncProperty(stories, agree), { seed: SEED, numRuns: RUNS * 2, endOnFailure: true });
  },
  120_000 + RUNS * 1000,
);
