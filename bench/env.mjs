// Telemetry and trace export off. worker.mjs imports this before it loads any peer.
Object.assign(process.env, {
  DO_NOT_TRACK: "1",
  OPENAI_AGENTS_DISABLE_TRACING: "1",
  MASTRA_TELEMETRY_DISABLED: "1",
  MASTRA_OFFLINE: "1",
  MASTRA_AUTO_REFRESH_PROVIDERS: "false",
  LANGSMITH_TRACING: "false",
  LANGSMITH_TRACING_V2: "false",
  LANGCHAIN_TRACING: "false",
  LANGCHAIN_TRACING_V2: "false",
  NODE_ENV: "production",
});
