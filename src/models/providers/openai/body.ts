import type { OpenAI } from "openai";
import type { Message, ModelRequest, ToolSpec } from "../../model.ts";

/** How one API spells a request. */
export interface BodyFormat {
  /** The fields of every request. */
  readonly fields: Readonly<Record<string, unknown>>;
  /** Fields that are an error without tools, and without a stream. */
  readonly withTools: object;
  readonly withStream: object;
  readonly historyField: string;
  /** The fields, in place of any in `fields`, that hold the answer to a schema. Absent if the server cannot. */
  readonly withOutput: ((schema: ToolSpec["inputSchema"]) => object) | undefined;
  /** Puts a history in an order that the server takes. */
  arrange?(messages: readonly Message[]): readonly Message[];
  toTool(tool: ToolSpec): object;
  /** At least one. */
  toItems(message: Message): readonly object[];
}

/** Writes request bodies from pieces of JSON, so that no tool, schema or message is converted twice. */
export function bodyEncoder(format: BodyFormat): (request: ModelRequest, stream: boolean) => string {
  const { fields, withOutput } = format;
  const common = contentsOf(fields);
  const withTools = contentsOf(format.withTools);
  const withStream = contentsOf({ stream: true, ...format.withStream });
  const encodeMessage = memoized((message: Message) => contentsOf(format.toItems(message)));
  const encodeTools = memoized((tools: readonly ToolSpec[]) => contentsOf({ tools: tools.map(format.toTool) }));
  const encodeOutput = memoized((schema: ToolSpec["inputSchema"]) =>
    contentsOf({ ...fields, ...withOutput?.(schema) }),
  );

  return ({ messages, tools, outputSchema }, stream) => {
    const head = outputSchema ? encodeOutput(outputSchema) : common;
    const offer = tools.length > 0 ? `,${encodeTools(tools)}${withTools && `,${withTools}`}` : "";
    const history = (format.arrange?.(messages) ?? messages).map(encodeMessage).join();
    return `{${head},"${format.historyField}":[${history}]${offer}${stream ? `,${withStream}` : ""}}`;
  };
}

/** What stands between the brackets of an object or an array. */
function contentsOf(value: object): string {
  return JSON.stringify(value).slice(1, -1);
}

function memoized<Value extends object>(encode: (value: Value) => string): (value: Value) => string {
  const cache = new WeakMap<Value, string>();
  return (value) => {
    let json = cache.get(value);
    if (json === undefined) {
      json = encode(value);
      cache.set(value, json);
    }
    return json;
  };
}

/** Strict mode cannot express records or optional fields, and arguments are validated on arrival anyway. */
export function toFunction({ name, description, inputSchema }: ToolSpec): OpenAI.FunctionDefinition {
  return { name, description, parameters: inputSchema, strict: false };
}
