// The tools that OpenAI runs itself, on the Responses API, as the AI SDK defines them.

import { z } from "zod";
import type { TroupeError } from "../../../../machines/error.ts";
import type { CitedSource, ToolSpec } from "../../model.ts";
import { text } from "./chat-payload.ts";
import type { ApiEndpoint } from "./endpoint.ts";
import type { OutputItem } from "./responses-payload.ts";

type WireFields = Readonly<Record<string, unknown>>;

const webSearch = ({ filters, ...rest }: WireFields): WireFields => ({
  ...rest,
  filters: filters && inSnakeCase(filters),
});

/** Each tool's fields, from its arguments in snake case. */
const HOSTED: Readonly<Record<string, (args: WireFields) => WireFields>> = {
  "openai.web_search": webSearch,
  "openai.web_search_preview": webSearch,
  "openai.file_search": ({ ranking, ...rest }) => ({ ...rest, ranking_options: ranking && inSnakeCase(ranking) }),
  "openai.code_interpreter": ({ container = {} }) => ({
    container: typeof container === "string" ? container : { type: "auto", ...inSnakeCase(container) },
  }),
};

export function toHostedTool(tool: ToolSpec, endpoint: ApiEndpoint): object {
  const { id = "", args } = tool.provider ?? {};
  const fieldsOf = HOSTED[id];
  if (!fieldsOf) throw cannotRun(tool, endpoint);
  return { type: id.slice("openai.".length), ...fieldsOf(inSnakeCase(args)) };
}

export function cannotRun({ name, provider }: ToolSpec, { fail }: ApiEndpoint): TroupeError {
  const advice = HOSTED[provider?.id ?? ""] ? 'api: "responses"' : "a model from that provider's AI SDK package";
  return fail("MODEL_BAD_REQUEST", `cannot run the provider's tool "${name}" (${provider?.id}). Use ${advice}.`);
}

function inSnakeCase(object: unknown): WireFields {
  const toKey = (key: string): string => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return Object.fromEntries(Object.entries(object ?? {}).map(([key, value]) => [toKey(key), value]));
}

export function isHostedCall({ type }: OutputItem): boolean {
  return type.endsWith("_call") && type !== "function_call";
}

const finding = z.object({ url: text, title: text, filename: text, text });

/** What the answer cites, and then what else the searches found. */
export function sourcesIn(items: readonly OutputItem[]): CitedSource[] {
  const cited = items.flatMap(({ content }) => content?.flatMap(({ annotations }) => annotations) ?? []);
  const found = items.flatMap(({ action, results }) => (action as WireFields | undefined)?.sources ?? results);
  return toSources([...cited, ...found]);
}

export function toSources(findings: readonly unknown[]): CitedSource[] {
  return findings.flatMap((item) => {
    const { url, title, filename, text } = finding.safeParse(item).data ?? {};
    const source = url ?? filename;
    return source ? { source, text: text ?? "", ...(url && { url }), ...(title && { title }) } : [];
  });
}
