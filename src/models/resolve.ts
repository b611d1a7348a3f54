import { TroupeError } from "../../machines/error.ts";
import type { Model } from "./model.ts";
import { openai } from "./openai/openai.ts";

const providers = new Map<string, (name: string) => Model>([["openai", openai]]);

const ADVICE = 'Write "openai/NAME", or use openai(NAME, { baseURL }) for any compatible server.';

/** Turns an agent's `model` into a `Model`. Keys are not read until its first request. */
export function resolveModel(model: string | Model): Model {
  if (typeof model !== "string") return model;
  // The name may hold slashes of its own, as in "openai/meta-llama/llama-4".
  const [, provider, name] = /^([^/\s]+)\/(\S+)$/.exec(model) ?? [];
  if (!provider || !name) {
    throw new TroupeError("INVALID_DEFINITION", `Model "${model}" is not of the form "provider/name". ${ADVICE}`);
  }
  const create = providers.get(provider);
  if (create) return create(name);
  throw new TroupeError("INVALID_DEFINITION", `Model "${model}" names the unknown provider "${provider}". ${ADVICE}`);
}
