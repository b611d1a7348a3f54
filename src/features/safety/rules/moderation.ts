import { z } from "zod";
import { validate } from "../../../base/validate.ts";
import { type ServiceOptions, serviceOf, serviceShape } from "../../../models/providers/openai/service.ts";
import type { Rule } from "../rule.ts";

export interface ModerationOptions extends ServiceOptions {
  /** Default: "omni-moderation-latest". */
  readonly model?: string;
  /** The only categories that count, as the API names them, such as "self-harm". Default: all. */
  readonly categories?: readonly string[];
}

const optionsSchema = z.strictObject({
  ...serviceShape,
  model: z.string().min(1).default("omni-moderation-latest"),
  categories: z.array(z.string()).min(1).optional(),
});

const verdictSchema = z.object({ flagged: z.boolean(), categories: z.record(z.string(), z.boolean().nullable()) });
const replySchema = z.object({ results: z.tuple([verdictSchema]) });

/** The verdict of OpenAI's moderation endpoint on the whole text. */
export function moderation(options: ModerationOptions = {}): Rule {
  const { model, categories, ...connection } = validate(
    optionsSchema,
    options,
    "INVALID_DEFINITION",
    "rules.moderation()",
  );
  const post = serviceOf(`openai/${model}`, "/moderations", connection);
  return {
    version: JSON.stringify([model, categories]),
    async find(text, { signal }) {
      if (text === "") return [];
      const isFlagged = await post({ model, input: text }, signal, (payload, refuse) => {
        const verdict = replySchema.safeParse(payload).data?.results[0];
        if (!verdict) throw refuse("did not send a verdict. Check the base URL and the model's name.");
        // A misspelt category would let everything through.
        const unknown = categories?.find((name) => typeof verdict.categories[name] !== "boolean");
        if (unknown === undefined) return categories?.some((name) => verdict.categories[name]) ?? verdict.flagged;
        throw refuse(`has no category "${unknown}". Choose from ${Object.keys(verdict.categories).join(", ")}.`);
      });
      return isFlagged ? [{ start: 0, end: text.length, label: "FLAGGED" }] : [];
    },
  };
}
