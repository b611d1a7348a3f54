// JSON Schemas as providers take them, and values as models write them for such schemas.

export type JsonSchema = Readonly<Record<string, unknown>>;
type Fields = Readonly<Record<string, JsonSchema>>;

/** Keywords whose value is a schema or a list of them, and those whose value has schemas by name. */
const NESTED = new Set([
  ...["items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "anyOf", "oneOf", "allOf", "not"],
  ...["additionalProperties", "unevaluatedProperties", "propertyNames", "if", "then", "else"],
]);
const NAMED = new Set(["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"]);

/** A copy in which `change` has edited each schema, inner ones first. It never sees data, such as a `default`. */
export function mapSchema(schema: JsonSchema, change: (node: Record<string, unknown>) => void): JsonSchema {
  const visit = (value: unknown): unknown =>
    Array.isArray(value) ? value.map(visit) : isPlainObject(value) ? mapSchema(value, change) : value;
  const node = mapValues(schema, (value, keyword) => {
    if (NAMED.has(keyword) && isPlainObject(value)) return mapValues(value, visit);
    return NESTED.has(keyword) ? visit(value) : value;
  });
  change(node);
  return node;
}

/** A tool's schema as every provider takes it. It may allow more than the original, which checks the arguments. */
export function toParameters(schema: JsonSchema): JsonSchema {
  const { $schema, $ref, anyOf, oneOf, allOf, not, enum: _, const: __, ...root } = schema;
  const merged = $ref || anyOf || oneOf || allOf ? asOneObject(schema, schema, []) : undefined;
  return mapSchema({ ...root, type: "object", properties: root.properties ?? {}, ...merged }, (node) => {
    if (Array.isArray(node.items)) node.prefixItems = node.items;
    const tuple = node.prefixItems;
    // OpenAI refuses an array without a schema in `items`, and a pattern with Unicode properties.
    if (typesOf(node).includes("array") && !isPlainObject(node.items))
      node.items = Array.isArray(tuple) && tuple.length > 0 ? eitherOf(tuple) : {};
    if (/\\p\{/i.test(String(node.pattern))) delete node.pattern;
  });
}

interface OneObject {
  readonly properties: Fields;
  readonly required: readonly string[];
  readonly description?: string;
}

/** Providers refuse a union or an intersection at the root, so its members' fields are put side by side. */
function asOneObject(node: JsonSchema, root: JsonSchema, above: readonly JsonSchema[]): OneObject {
  const merge = (nodes: JsonSchema[]): OneObject[] =>
    nodes.filter((inner) => !above.includes(inner)).map((inner) => asOneObject(inner, root, [...above, node]));
  const own = { properties: fieldsOf(node), required: requiredOf(node), description: node.description as string };
  const parts = [own, ...merge(partsOf(node, root))];
  const members = merge(membersOf(node).filter((member) => member.type !== "null"));
  const always = members[0]?.required.filter((name) => members.every(({ required }) => required.includes(name)));
  const fields = new Map<string, JsonSchema[]>();
  for (const [name, field] of [...parts, ...members].flatMap(({ properties }) => Object.entries(properties)))
    fields.set(name, [...(fields.get(name) ?? []), field]);
  const forms = members.length > 1 && `Give one of these sets of fields:\n${members.map(describeForm).join("\n")}`;
  const description = [...parts.map((part) => part.description), forms].filter(Boolean).join("\n");
  return {
    properties: Object.fromEntries(Array.from(fields, ([name, schemas]) => [name, eitherOf(schemas)])),
    required: [...new Set([...parts.flatMap(({ required }) => required), ...(always ?? [])])],
    ...(description && { description }),
  };
}

function describeForm({ properties, required, description }: OneObject): string {
  const fields = [...new Set([...Object.keys(properties), ...required])].map((name) => {
    const value = properties[name]?.const;
    if (value !== undefined) return `${name}: ${JSON.stringify(value)}`;
    return required.includes(name) ? name : `${name} (optional)`;
  });
  return `- { ${fields.join(", ")} }${description ? ` ${description}` : ""}`;
}

function eitherOf(schemas: readonly JsonSchema[]): JsonSchema {
  const distinct = [...new Map(schemas.map((schema) => [JSON.stringify(schema), schema])).values()];
  if (distinct.length === 1) return distinct[0] as JsonSchema;
  const areWords = distinct.every((schema) => typeof schema.const === "string" && !schema.description);
  return areWords ? { type: "string", enum: distinct.map((schema) => schema.const) } : { anyOf: distinct };
}

/** Models write `null` for a field that they mean to leave out. Gives the value without those, and never changes it. */
export function withoutNulls(value: unknown, root: JsonSchema, schemas: readonly JsonSchema[] = [root]): unknown {
  if (schemas.length === 0 || !(Array.isArray(value) || isPlainObject(value))) return value;
  const entries = Object.entries(value);
  if (entries.every(([, item]) => typeof item !== "object")) return value;
  const nodes = applying(schemas, root, (member) => !isRuledOut(member, value));
  if (Array.isArray(value)) {
    const itemsAt = (index: number): JsonSchema[] =>
      nodes.flatMap<JsonSchema>((node) => itemAt(node.prefixItems, index) ?? itemAt(node.items, index) ?? []);
    return value.map((item, index) => withoutNulls(item, root, itemsAt(index)));
  }
  const isAbsent = (name: string): boolean => {
    const declaring = nodes.filter((node) => fieldOf(node, name));
    // It may be a field of another member of a union, since the model is shown them all.
    if (declaring.length === 0) return applying(schemas, root, () => true).some((node) => fieldOf(node, name));
    const isOptional = declaring.some((node) => !requiredOf(node).includes(name));
    return isOptional && !declaring.some((node) => admitsNull(fieldOf(node, name) as JsonSchema, root));
  };
  const schemasOf = (name: string): JsonSchema[] =>
    nodes.map((node) => fieldOf(node, name) ?? node.additionalProperties).filter(isPlainObject);
  return Object.fromEntries(
    entries
      .filter(([name, item]) => item !== null || !isAbsent(name))
      .map(([name, item]) => [name, typeof item === "object" ? withoutNulls(item, root, schemasOf(name)) : item]),
  );
}

function itemAt(items: unknown, index: number): JsonSchema | undefined {
  const item = Array.isArray(items) ? items[index] : items;
  return isPlainObject(item) ? item : undefined;
}

/** The schemas, with all that they refer to or are made of. */
function applying(
  schemas: readonly JsonSchema[],
  root: JsonSchema,
  fits: (member: JsonSchema) => boolean,
): JsonSchema[] {
  const found = new Set(schemas);
  for (const node of found) {
    const members = membersOf(node).filter((member) => [member, ...partsOf(member, root)].every(fits));
    for (const inner of [...partsOf(node, root), ...members]) found.add(inner);
  }
  return [...found];
}

/** Whether a discriminator shows that the value is not of this member of a union. */
function isRuledOut(member: JsonSchema, value: object): boolean {
  return Object.entries(value).some(([name, item]) => {
    const allowed = valuesOf(fieldOf(member, name) ?? {});
    return typeof item !== "object" && allowed?.includes(item) === false;
  });
}

export function admitsNull(node: JsonSchema, root: JsonSchema, above: readonly JsonSchema[] = []): boolean {
  const admits = (inner: JsonSchema): boolean => !above.includes(inner) && admitsNull(inner, root, [...above, node]);
  const members = membersOf(node);
  return (
    (node.type === undefined || typesOf(node).includes("null")) &&
    valuesOf(node)?.includes(null) !== false &&
    partsOf(node, root).every(admits) &&
    (members.length === 0 || members.some(admits))
  );
}

/** The schemas that a value must match as well. */
function partsOf({ $ref, allOf }: JsonSchema, root: JsonSchema): JsonSchema[] {
  const path = typeof $ref === "string" && /^#(\/|$)/.test($ref) ? $ref.split("/").slice(1) : undefined;
  const target = path?.reduce<unknown>(
    (node, key) => (node as JsonSchema | undefined)?.[key.replaceAll("~1", "/").replaceAll("~0", "~")],
    root,
  );
  return [target, allOf].flat().filter(isPlainObject);
}

function membersOf({ anyOf, oneOf }: JsonSchema): JsonSchema[] {
  return [anyOf, oneOf].flat().filter(isPlainObject);
}

function fieldsOf({ properties }: JsonSchema): Fields {
  return isPlainObject(properties) ? (properties as Fields) : {};
}

function fieldOf(node: JsonSchema, name: string): JsonSchema | undefined {
  const fields = fieldsOf(node);
  return Object.hasOwn(fields, name) ? fields[name] : undefined;
}

function requiredOf({ required }: JsonSchema): readonly string[] {
  return Array.isArray(required) ? required : [];
}

function valuesOf(node: JsonSchema): readonly unknown[] | undefined {
  return node.const !== undefined ? [node.const] : Array.isArray(node.enum) ? node.enum : undefined;
}

export function typesOf({ type = [] }: JsonSchema): unknown[] {
  return [type].flat();
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

function mapValues(object: JsonSchema, change: (value: unknown, key: string) => unknown): Record<string, unknown> {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));
}
