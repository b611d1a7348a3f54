// The same agent on each engine, with its default settings. `think` is the model, and `pay` the one tool.
export const engines = {
  async troupe(url, { think, pay }) {
    const { agent, createRuntime, tool } = await import("troupe");
    const { postgresStore } = await import("troupe/postgres");
    const { scriptedModel } = await import("troupe/testing");
    const { z } = await import("zod");
    const model = scriptedModel(({ messages }) => {
      // It keeps requests for tests to look at.
      model.requests.length = 0;
      return think(messages);
    });
    const inputSchema = z.object({ order: z.string(), item: z.number() });
    const cashier = agent({ name: "cashier", model, tools: [tool({ name: "pay", inputSchema, execute: pay })] });
    const runtime = await createRuntime({ agents: [cashier], store: postgresStore({ url }) });
    return {
      run: async (order) => (await runtime.run(cashier, order, { id: order })).output,
      close: () => runtime.close(),
    };
  },

  async dbos(url, { think, pay }) {
    const { DBOS } = await import("@dbos-inc/dbos-sdk");
    async function converse(order) {
      const messages = [{ role: "user", content: order }];
      const ask = () => DBOS.runStep(() => think(messages), { name: "think" });
      let reply = await ask();
      for (; reply.toolCalls; reply = await ask()) {
        messages.push({ role: "assistant", toolCalls: reply.toolCalls });
        for (const { name, args } of reply.toolCalls)
          messages.push({ role: "tool", content: await DBOS.runStep(() => pay(args), { name }) });
      }
      return reply.text;
    }
    const cashier = DBOS.registerWorkflow(converse, { name: "cashier" });
    DBOS.setConfig({
      name: "cashier",
      systemDatabaseUrl: `${url}?sslmode=disable`,
      enableOTLP: false,
      logLevel: "error",
    });
    await DBOS.launch();
    return { run: (order) => DBOS.withNextWorkflowID(order, () => cashier(order)), close: () => DBOS.shutdown() };
  },
};
