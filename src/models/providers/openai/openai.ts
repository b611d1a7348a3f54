import { TroupeError } from "../../../../machines/error.ts";
import { digestOf } from "../../../base/digest.ts";
import type { Model, ModelContext, ModelReply, ModelRequest } from "../../model.ts";
import { resolveEndpoint } from "./endpoint.ts";
import { type OpenAIOptions, type OpenAISettings, readOptions } from "./options.ts";
import { OPENAI, type Provider, quirksAt } from "./providers.ts";

/**
 * A model on OpenAI's Responses or Chat Completions API, or on any server compatible with either.
 *
 * Bad options throw `INVALID_DEFINITION` here. The environment is read at the first request, so an
 * agent file can be imported without a key. An aborted request rejects with its signal's reason.
 */
export function openai(name: string, options: OpenAIOptions = {}): Model {
  if (typeof name !== "string" || name.trim() === "") {
    throw new TroupeError("INVALID_DEFINITION", "openai() needs the name of a model first, as in openai(NAME).");
  }
  return compatibleModel(`openai/${name}`, name, OPENAI, options);
}

export function compatibleModel(id: string, name: string, provider: Provider, options: OpenAIOptions): Model {
  // Credentials stay in this closure, so that printing or storing the model cannot show them.
  const defaults = provider.defaults ?? quirksAt(options?.client?.baseURL ?? options?.baseURL);
  const settings = withCacheMark(id, readOptions(id, options, defaults));
  let send: Model["generate"] | undefined;

  async function generate(request: ModelRequest, context: ModelContext): Promise<ModelReply> {
    if (!send) {
      // An agent on another kind of model need not load HTTP or the wire formats.
      const { connectOpenAI } = await import("./connect.ts");
      send ??= connectOpenAI(name, settings, (each) => resolveEndpoint(id, provider, each));
    }
    return send(request, context);
  }

  return {
    id,
    strictOutput: settings.strictOutput,
    version: digestOf({
      ...settings,
      apiKey: undefined,
      headers: undefined,
      fetch: undefined,
      client: settings.client?.baseURL,
    }),
    generate,
    check: () => void resolveEndpoint(id, provider, settings),
  };
}

/** Claude caches only what is marked. OpenRouter passes this one mark on, for the end of each request. */
function withCacheMark(id: string, settings: OpenAISettings): OpenAISettings {
  if (!id.startsWith("openrouter/anthropic/")) return settings;
  return { ...settings, extraBody: { cache_control: { type: "ephemeral" }, ...settings.extraBody } };
}
