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

export const OPENAI: Provider = row("OPENAI", "https://api.openai.com/v1");

// These ignore strict mode, have it for some models only, or cannot combine it with tools.
const LOOSE = { strictOutput: false } as const;
const OLDER = { ...LOOSE, maxTokensField: "max_tokens" } as const;

const providers = new Map<string, Provider>(
  Object.entries({
    openai: OPENAI,
    azure: row("AZURE_OPENAI", undefined),
    anthropic: row("ANTHROPIC", "https://api.anthropic.com/v1", { ...LOOSE, acceptsFiles: false }),
    gemini: row("GEMINI", "https://generativelanguage.googleapis.com/v1beta/openai", {
      ...LOOSE,
      thoughtSignatures: true,
      acceptsFiles: "as_images",
    }),
    openrouter: row("OPENROUTER", "https://openrouter.ai/api/v1", OLDER),
    groq: row("GROQ", "https://api.groq.com/openai/v1", LOOSE),
    deepseek: row("DEEPSEEK", "https://api.deepseek.com", { ...OLDER, echoReasoning: "always" }),
    mistral: row("MISTRAL", "https://api.mistral.ai/v1", {
      ...OLDER,
      seedField: "random_seed",
      shortCallIds: true,
      strictRoles: true,
      extraBody: { stream_options: null },
    }),
    xai: row("XAI", "https://api.x.ai/v1"),
    ollama: {
      baseURL: "http://localhost:11434/v1",
      baseURLVariable: "OLLAMA_BASE_URL",
      defaults: { ...OLDER, acceptsFiles: false },
    },
  }),
);

// Taken before `addProvider` can add defaults that hold a key.
const BUILT_IN = [...providers.values()];

function row(prefix: string, baseURL: string | undefined, defaults?: Provider["defaults"]): Provider {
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
