import { isJson } from "../../base/json.ts";
import type { Message } from "../../models/model.ts";
import { layerOf } from "../context/layers.ts";

/** JSON inside JSON, as when a plan's report quotes a tool's result, is opened this many times. */
const MAX_NESTING = 3;

const JSON_VALUE = /"[^"\\]*(?:\\.[^"\\]*)*"|[^\s,:[\]{}"]+/g;
const CSV_FIELD = /(?:^|,)("[^"]*(?:""[^"]*)*"|[^,]*)/g;
const COLUMN_NAME = /^"?[\p{L}_][\p{L}\d_ ()%-]{0,40}"?$/u;

/** All that the run was told. What its own model wrote, reasoning included, proves nothing. */
export function evidenceIn(messages: readonly Message[]): string {
  return messages
    .filter((message) => message.role !== "assistant" && layerOf(message) !== "reasoning")
    .flatMap(({ content }) =>
      typeof content === "string" ? content : content.flatMap((part) => (part.type === "text" ? part.text : [])),
    )
    .map((text) => flattenCsv(flattenJson(text)))
    .join("\n");
}

/** Puts each value of any JSON on a line of its own, unescaped, so that `[100,200]` is not read as one number. */
export function flattenJson(text: string, depth = MAX_NESTING): string {
  if (depth === 0) return text;
  if (!isJsonStructure(text))
    return text.replace(/^[[{].*/gm, (line) => (isJsonStructure(line) ? flattenJson(line, depth) : line));
  // Not from the parsed value, in which a long id has lost digits.
  const values = text.match(JSON_VALUE) ?? [];
  return values.map((value) => (value.startsWith('"') ? flattenJson(JSON.parse(value), depth - 1) : value)).join("\n");
}

/** Puts each field of any CSV on a line of its own, after its column's name, as `flattenJson` does for JSON. */
function flattenCsv(text: string): string {
  let columns: readonly string[] = [];
  return text.replace(/.+/g, (line) => {
    const fields = line.includes(",") ? Array.from(line.matchAll(CSV_FIELD), ([, field = ""]) => field) : [];
    if (fields.length > 1 && fields.length === columns.length)
      return fields.map((field, index) => `${columns[index]}\n${field.replace(/^"(.*)"$/, "$1")}`).join("\n");
    columns = fields.every((field) => COLUMN_NAME.test(field)) ? fields : [];
    return line;
  });
}

function isJsonStructure(text: string): boolean {
  return /^\s*[[{]/.test(text) && /[\]}]/.test(text.trimEnd().slice(-1)) && isJson(text);
}
