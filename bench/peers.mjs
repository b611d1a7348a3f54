// One row per configuration: a file in adapters/, the options it is given,
// the workloads it runs (trimmed to keep a whole run short; --force runs any), and the packages a user would install.
// `delta` rows switch on the peer's experimental store-only-the-changes format.
const CORE = ["W1", "W2", "W3", "W4", "W5", "W8", "W9"],
  ALL = [...CORE, "W6", "W7"];
const langchain = ["langchain", "@langchain/core", "@langchain/langgraph", "@langchain/openai", "zod"];
const mastra = ["@mastra/core", "@ai-sdk/openai", "zod"];
const store = "sqlite";

export const peers = {
  troupe: { adapter: "troupe", runs: [...CORE, "W7"] },
  "troupe-sqlite": { adapter: "troupe", options: { store }, runs: ALL, packages: ["troupe", "zod"] },
  bare: { adapter: "bare", runs: CORE, packages: ["openai", "zod"] },
  pi: {
    adapter: "pi",
    runs: CORE,
    packages: ["@earendil-works/pi-agent-core", "@earendil-works/pi-ai", "@earendil-works/pi-schema"],
  },
  "pi-durable": { adapter: "pi-durable", runs: ["W1", "W2", "W3", "W5", "W6", "W8", "W9"] },
  ai: { adapter: "ai", runs: CORE, packages: ["ai", "@ai-sdk/openai", "zod"] },
  "openai-agents": { adapter: "openai-agents", runs: CORE, packages: ["@openai/agents", "zod"] },
  langgraph: { adapter: "langgraph", runs: [...CORE, "W7"], packages: langchain },
  "langgraph-memory": { adapter: "langgraph", options: { store: "memory" }, runs: ["W2", "W5", "W7", "W8"] },
  "langgraph-sqlite": {
    adapter: "langgraph",
    options: { store },
    runs: ALL,
    packages: [...langchain, "@langchain/langgraph-checkpoint-sqlite"],
  },
  "langgraph-sqlite-delta": { adapter: "langgraph", options: { store, delta: true }, runs: ["W2", "W5"] },
  mastra: { adapter: "mastra", runs: [...CORE, "W7"], packages: mastra },
  "mastra-libsql": {
    adapter: "mastra",
    options: { store },
    runs: ALL,
    packages: [...mastra, "@mastra/libsql", "@mastra/memory"],
  },
  "mastra-durable": { adapter: "mastra", options: { store, recoverable: true }, runs: ["W2", "W5-50", "W6"] },
  "mastra-durable-delta": {
    adapter: "mastra",
    options: { store, recoverable: true, delta: true },
    runs: ["W5", "W7-fan1000"],
  },
};

export const applies = (peer, workload) =>
  peer.runs.some((name) => workload === name || workload.startsWith(`${name}-`));
