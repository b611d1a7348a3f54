import { randomBytes } from "node:crypto";
import { isJson } from "../../../base/json.ts";
import type { Message, ToolCall } from "../../model.ts";

/** A piece of a tool call, in the shape that OpenAI's Chat API streams. */
interface ToolCallFragment {
  readonly index?: number | null;
  readonly id?: string | null;
  readonly function?: { readonly name?: string | null; readonly arguments?: string | null } | null;
  readonly extra_content?: unknown;
}

export interface JoinedCall {
  id: string;
  name: string;
  arguments: string;
  extra_content?: unknown;
}

/** Puts tool calls together from fragments whose index, id and name may each be missing, empty or repeated. */
export class ToolCallJoiner {
  readonly #calls: JoinedCall[] = [];
  readonly #byIndex = new Map<number, JoinedCall>();

  add(fragment: ToolCallFragment): void {
    const { index, id, function: part, extra_content } = fragment;
    let call = this.#latestFor(fragment);
    if (!call || startsAnother(fragment, call)) {
      call = { id: "", name: "", arguments: "" };
      this.#calls.push(call);
    }
    if (index != null) this.#byIndex.set(index, call);
    call.id ||= id ?? "";
    call.name ||= part?.name ?? "";
    call.arguments += part?.arguments ?? "";
    if (extra_content) call.extra_content = extra_content;
  }

  /** Gives each call an id that no other in the conversation has. Some servers send "" or "0" every time. */
  finish(history: readonly Message[]): readonly JoinedCall[] {
    const calls = this.#calls.filter((call) => call.name || call.arguments);
    if (calls.length === 0) return calls;
    const taken = new Set([""]);
    for (const message of history) if (message.role === "tool") taken.add(message.toolCallId);
    for (const call of calls) {
      // Nine letters and digits is the only form that Mistral takes back.
      while (taken.has(call.id)) call.id = randomBytes(5).toString("hex").slice(1);
      taken.add(call.id);
    }
    return calls;
  }

  #latestFor({ index, id }: ToolCallFragment): JoinedCall | undefined {
    if (index != null) return this.#byIndex.get(index);
    return (id && this.#calls.find((call) => call.id === id)) || this.#calls.at(-1);
  }
}

/** Gemini and Ollama send whole calls with no index, or all with index 0. vLLM repeats the name within one call. */
function startsAnother({ id, function: part }: ToolCallFragment, call: JoinedCall): boolean {
  if (!part?.name || !call.name || (id && id === call.id)) return false;
  if (part.name !== call.name) return true;
  if (call.arguments === "") return Boolean(id && call.id);
  return Boolean(id || part.arguments?.trim()) && call.arguments.trimEnd().endsWith("}") && isJson(call.arguments);
}

/** Servers that parse the history refuse all of it over one call that the model wrote badly. */
export function validArguments({ arguments: text }: Pick<ToolCall, "arguments">): string {
  if (text.trim() === "") return "{}";
  return isJson(text) ? text : JSON.stringify({ invalid_json: text });
}
