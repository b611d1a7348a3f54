import { createHash } from "node:crypto";
import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { z } from "zod";
import { TroupeError } from "../../../machines/error.ts";
import { toJson } from "../../base/json.ts";
import * as shapes from "../../base/shapes.ts";
import { readJsonFile } from "../../base/validate.ts";
import { undated } from "../../features/memory/dates.ts";
import { mapTexts } from "../../features/safety/texts.ts";
import { numberPlaceholders } from "../../features/safety/vault.ts";
import type { Model, ModelReply, ModelRequest } from "../../models/model.ts";
import { resolveModel } from "../../models/providers/resolve.ts";

export interface RecordingOptions {
  /**
   * Asks the real model for replies that the file lacks, and adds them. By default that happens only when
   * TROUPE_RECORD is set, so that a test never calls out by accident.
   */
  readonly record?: boolean;
}

/** By a hash of the request. `after` is the end of its last message, for whoever reads the file. */
const fileSchema = z.record(
  z.string(),
  z.object({ after: z.string(), reply: shapes.having<ModelReply>("toolCalls", "must be a reply") }),
);
type Recordings = z.output<typeof fileSchema>;

const EXCERPT_CHARS = 200;

/** A real model's replies, kept in a JSON file, so that tests run offline and with no key. */
export function recordedModel(given: string | Model, path: string, options: RecordingOptions = {}): Model {
  const model = resolveModel(given);
  const { record = Boolean(process.env.TROUPE_RECORD) } = options;
  let recordings: Recordings = {};
  return {
    ...model,
    id: model.id,
    check: record ? model.check?.bind(model) : undefined,
    async generate(request, context) {
      const asked = textOf(model, request);
      // A policy makes other placeholders in each run.
      const { number, restore } = numberPlaceholders(asked);
      const key = createHash("sha256").update(number(asked)).digest("hex").slice(0, 24);
      const after = number(toJson(request.messages.at(-1)?.content ?? "")).slice(-EXCERPT_CHARS);
      if (!recordings[key]) recordings = readJsonFile(fileSchema, path);
      const known = recordings[key]?.reply;
      if (known) return mapTexts(known, restore);
      if (!record) {
        const advice = "The prompt, the tools or a result may have changed. Run again with TROUPE_RECORD=1 and a key.";
        throw new TroupeError("MODEL_FAILED", `${path} has no reply to the request that ends with ${after}. ${advice}`);
      }
      const reply = await model.generate(request, context);
      // Read again: another request may have been recorded meanwhile.
      write(path, { ...readJsonFile(fileSchema, path), [key]: { after, reply: mapTexts(reply, number) } });
      return reply;
    },
  };
}

function textOf({ id }: Model, { messages, tools, outputSchema }: ModelRequest): string {
  // Fields are picked by name, because a message that was journaled may have them in another order.
  const said = messages.map((message) => [
    message.role,
    message.content,
    message.role === "assistant" && message.toolCalls?.map((call) => [call.name, call.arguments]),
  ]);
  return undated(toJson([id, said, tools, outputSchema]));
}

function write(path: string, recordings: Recordings): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(`${path}.${process.pid}`, `${JSON.stringify(recordings, undefined, 2)}\n`);
  renameSync(`${path}.${process.pid}`, path);
}
