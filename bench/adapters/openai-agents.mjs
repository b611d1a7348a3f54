import { Agent, OpenAIProvider, Runner, setTraceProcessors, setTracingDisabled, tool, Usage } from "@openai/agents";
import { z } from "zod";

setTracingDisabled(true);
setTraceProcessors([]); // importing the package installs an exporter

function fake(model) {
  const usage = { inputTokens: 1, outputTokens: 1, totalTokens: 2 };
  const ask = ({ input, tools }) => {
    const results = Array.isArray(input) ? input.filter((i) => i.type === "function_call_result") : [];
    return model({ results: results.length, last: results.at(-1)?.output.text, tools: tools.length });
  };
  const output = ({ call, text }) => [
    call
      ? {
          type: "function_call",
          status: "completed",
          callId: call.id,
          name: call.name,
          arguments: JSON.stringify(call.args),
        }
      : { type: "message", status: "completed", role: "assistant", content: [{ type: "output_text", text }] },
  ];
  return {
    getResponse: async (request) => ({ output: output(await ask(request)), usage: new Usage(usage) }),
    async *getStreamedResponse(request) {
      const r = await ask(request);
      yield { type: "response_started" };
      for (const delta of r.deltas) yield { type: "output_text_delta", delta };
      yield { type: "response_done", response: { id: "r", usage, output: output(r) } };
    },
  };
}

export async function agent({ system, tools, model, baseURL, maxSteps: maxTurns }) {
  const runner = new Runner({ tracingDisabled: true });
  const agent = new Agent({
    name: "bench",
    instructions: system,
    model: baseURL
      ? await new OpenAIProvider({ baseURL, apiKey: "none", useResponses: false }).getModel("mock")
      : fake(model),
    tools: tools.map((t) =>
      tool({ name: t.name, description: t.description, parameters: t.schema(z), execute: t.execute }),
    ),
  });
  return {
    run: async (prompt) => (await runner.run(agent, prompt, { maxTurns })).finalOutput,
    async stream(prompt, onDelta) {
      const result = await runner.run(agent, prompt, { stream: true });
      for await (const { data } of result) if (data?.type === "output_text_delta") onDelta(data.delta);
      await result.completed;
    },
  };
}
