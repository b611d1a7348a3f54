import { agent } from "troupe";
import { scriptedModel } from "troupe/testing";

/** A turn that calls these tools or sub-agents side by side. */
export const calls = (...names) => ({ toolCalls: names.map((name) => ({ name, args: { input: "Go." } })) });

/** An agent that calls all of its tools and sub-agents in one turn, and answers `name(results)`. */
export function caller(name, parts = [], options = {}) {
  const model = scriptedModel(({ messages }) => {
    const results = messages.filter(({ role }) => role === "tool").map(({ content }) => content);
    const turn =
      results.length < parts.length ? calls(...parts.map((part) => part.name)) : { text: `${name}(${results})` };
    return { ...turn, usage: { inputTokens: 10, outputTokens: 0 } };
  });
  const agents = parts.filter((part) => part.kind === "agent");
  return agent({ name, model, agents, tools: parts.filter((part) => !agents.includes(part)), ...options });
}

/** Agents `a1` to `aN`, each of which calls the next. The last calls `parts`. */
export function chain(depth, parts, level = 1) {
  return caller(`a${level}`, level === depth ? parts : [chain(depth, parts, level + 1)]);
}

export const approving = (pending) => Object.fromEntries(pending.map(({ id }) => [id, { approve: true }]));
