import type { Model, ModelContext, ModelReply, ModelRequest } from "../model.ts";
import { resolveEndpoint } from "./endpoint.ts";
import { type OpenAIOptions, readOptions } from "./options.ts";

/**
 * A model on OpenAI's Chat Completions API, or on any server compatible with it.
 *
 * Bad options throw `INVALID_DEFINITION` here. The environment is read at the first request, so an
 * agent file can be imported without a key. An aborted request rejects with its signal's reason.
 */
export function openai(name: string, options: OpenAIOptions = {}): Model {
  // Credentials stay in this closure, so that printing or storing the model cannot show them.
  const settings = readOptions(name, options);
  const id = `openai/${name}`;
  let send: Model["generate"] | undefined;

  async function generate(request: ModelRequest, context: ModelContext): Promise<ModelReply> {
    if (!send) {
      const endpoint = resolveEndpoint(id, settings);
      // The openai package takes longer to load than the rest of Troupe.
      const { chatCompletions } = await import("./chat.ts");
      send ??= chatCompletions(name, endpoint, settings);
    }
    return send(request, context);
  }

  return { id, generate, check: () => void resolveEndpoint(id, settings) };
}
