import type { JSX } from "preact";

export interface Schema {
  readonly type?: string;
  readonly description?: string;
  readonly default?: unknown;
  readonly minLength?: number;
  readonly enum?: readonly unknown[];
  readonly properties?: Readonly<Record<string, Schema>>;
  readonly required?: readonly string[];
}

export type Values = Readonly<Record<string, unknown>>;

/** The name of the one control that a schema without properties gets, such as a list's or a union's. */
const WHOLE = "value";

function asObject(schema: Schema): Schema {
  return schema.properties ? schema : { properties: { [WHOLE]: schema }, required: [WHOLE] };
}

/** One control for each property of an object's JSON Schema. What has no plain control is written as JSON. */
export function Fields({ schema, values = {} }: { schema: Schema; values?: Values }): JSX.Element {
  const { properties = {}, required = [] } = asObject(schema);
  return (
    <>
      {Object.entries(properties).map(([name, field]) => (
        // biome-ignore lint/a11y/noLabelWithoutControl: `controlFor` gives the control.
        <label key={name} class="field">
          <span>
            {name}
            {!required.includes(name) && <small>optional</small>}
            {field.description && <small>{field.description}</small>}
          </span>
          {controlFor(name, field, values[name] ?? field.default, required.includes(name))}
        </label>
      ))}
    </>
  );
}

function controlFor(name: string, field: Schema, value: unknown, required: boolean): JSX.Element {
  const choices = field.enum ?? (field.type === "boolean" ? [true, false] : undefined);
  const given = value === undefined ? "" : JSON.stringify(value);
  if (choices) {
    return (
      <select name={name} required={required} defaultValue={given}>
        <option value="" />
        {choices.map((choice) => (
          <option key={choice} value={JSON.stringify(choice)}>
            {String(choice)}
          </option>
        ))}
      </select>
    );
  }
  if (field.type === "string")
    return (
      <textarea
        name={name}
        required={required && Boolean(field.minLength)}
        rows={1}
        defaultValue={String(value ?? "")}
      />
    );
  if (field.type === "number" || field.type === "integer") {
    return (
      <input
        name={name}
        required={required}
        type="number"
        step={field.type === "integer" ? 1 : "any"}
        defaultValue={given}
      />
    );
  }
  return <textarea name={name} required={required} class="code" rows={3} placeholder="JSON" defaultValue={given} />;
}

/** An empty control is left out, unless it is text that is required or that was empty in `original`. */
export function readFields(form: HTMLFormElement, schema: Schema, original: Values = {}): unknown {
  const { properties = {}, required = [] } = asObject(schema);
  const data = new FormData(form);
  const values = new Map(Object.entries(original));
  for (const [name, field] of Object.entries(properties)) {
    const text = String(data.get(name) ?? "");
    const isText = field.type === "string" && !field.enum;
    if (isText && (text !== "" || required.includes(name) || original[name] === "")) values.set(name, text);
    else if (text === "") values.delete(name);
    else values.set(name, field.type === "number" || field.type === "integer" ? Number(text) : readJson(name, text));
  }
  return schema.properties ? Object.fromEntries(values) : values.get(WHOLE);
}

function readJson(name: string, text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error(`"${name}" must be valid JSON.`);
  }
}
