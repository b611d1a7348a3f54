import { z } from "zod";
import { TroupeError } from "../../../../machines/error.ts";
import { validate } from "../../../base/validate.ts";
import { httpURL, type OpenAIOptions, optionsSchema } from "./options.ts";

/** A server that speaks OpenAI's protocol, as the first half of a `provider/name` string names it. */
export interface Provider {
  /** Where it is, unless `baseURLVariable` says otherwise. */
  readonly baseURL?: string;
  readonly baseURLVariable?: string;
  /** Without one, no key is needed. */
  readonly keyVariable?: string;
  /** Options for each of its models: this is where its quirks go. */
  readonly defaults?: Omit<OpenAIOptions, "baseURL">;
}

export const OPENAI: Provider = withVariables("OPENAI", "https://api.openai.com/v1");

// These ignore strict mode, have it for some models only, or cannot combine it with tools.
const NOT_STRICT = { strictOutput: false } as const;
const OLDER_API = { ...NOT_STRICT, maxTokensField: "max_tokens" } as const;

const providers = new Map<string, Provider>(
  Object.entries({
    openai: OPENAI,
    azure: withVariables("AZURE_OPENAI", undefined),
    anthropic: withVariables("ANTHROPIC", "https://api.anthropic.com/v1", { ...NOT_STRICT, acceptsFiles: false }),
    gemini: withVariables("GEMINI", "https://generativelanguage.googleapis.com/v1beta/openai", {
      ...NOT_STRICT,
      thoughtSignatures: true,
      acceptsFiles: "as_images",
    }),
    openrouter: withVariables("OPENROUTER", "https://openrouter.ai/api/v1", OLDER_API),
    groq: withVariables("GROQ", "https://api.groq.com/openai/v1", NOT_STRICT),
    deepseek: withVariables("DEEPSEEK", "https://api.deepseek.com", { ...OLDER_API, echoReasoning: "always" }),
    mistral: withVariables("MISTRAL", "https://api.mistral.ai/v1", {
      ...OLDER_API,
      seedField: "random_seed",
      shortCallIds: true,
      strictRoles: true,
      extraBody: { stream_options: null },
    }),
    xai: withVariables("XAI", "https://api.x.ai/v1"),
    ollama: {
      baseURL: "http://localhost:11434/v1",
      baseURLVariable: "OLLAMA_BASE_URL",
      defaults: { ...OLDER_API, acceptsFiles: false },
    },
  }),
);

// Taken before `addProvider` can add defaults that hold a key.
const BUILT_IN = [...providers.values()];

function withVariables(prefix: string, baseURL: string | undefined, defaults?: Provider["defaults"]): Provider {
  return { baseURL, baseURLVariable: `${prefix}_BASE_URL`, keyVariable: `${prefix}_API_KEY`, defaults };
}

const variable = z.string().regex(/^[A-Za-z_]\w*$/, "must be the name of an environment variable");

const providerSchema = z
  .strictObject({
    name: z.string().regex(/^[\w.-]+$/, "must be letters, digits, dots, underscores or hyphens"),
    baseURL: httpURL.optional(),
    baseURLVariable: variable.optional(),
    keyVariable: variable.optional(),
    defaults: optionsSchema.omit({ baseURL: true }).optional(),
  })
  .refine(({ baseURL, baseURLVariable }) => baseURL ?? baseURLVariable, "needs a baseURL or a baseURLVariable");

/** Makes `"NAME/model"` a model string in this process, or changes what it means for models made from now on. */
export function addProvider(name: string, provider: Provider): void {
  validate(providerSchema, { ...provider, name }, "INVALID_DEFINITION", `Provider "${name}"`);
  providers.set(name, { ...provider });
}

/** The quirks of the built-in provider at an address, for a model that names the address and not the provider. */
export function quirksAt(baseURL: unknown): Provider["defaults"] {
  if (typeof baseURL !== "string" || !URL.canParse(baseURL)) return undefined;
  const { origin } = new URL(baseURL);
  return BUILT_IN.find((provider) => provider.baseURL && new URL(provider.baseURL).origin === origin)?.defaults;
}

export function providerNamed(name: string, modelId: string): Provider {
  const provider = providers.get(name);
  if (provider) return provider;
  throw new TroupeError(
    "INVALID_DEFINITION",
    `Model "${modelId}" names the unknown provider "${name}". ` +
      `Use one of ${[...providers.keys()].join(", ")}, or add yours with addProvider().`,
  );
}
