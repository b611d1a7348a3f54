import type { JSX } from "preact";

export interface Schema {
  readonly type?: string;
  readonly description?: string;
  readonly default?: unknown;
  readonly enum?: readonly unknown[];
  readonly properties?: Readonly<Record<string, Schema>>;
  readonly required?: readonly string[];
}

type Values = Readonly<Record<string, unknown>>;

/** One control for each property of an object's JSON Schema. What has no plain control is written as JSON. */
export function Fields({ schema, values = {} }: { schema: Schema; values?: Values }): JSX.Element {
  return (
    <>
      {Object.entries(schema.properties ?? {}).map(([name, field]) => (
        // biome-ignore lint/a11y/noLabelWithoutControl: `controlFor` gives the control.
        <label key={name} class="field">
          <span>
            {name}
            {field.description && <small>{field.description}</small>}
          </span>
          {controlFor(name, field, values[name] ?? field.default, schema.required?.includes(name) ?? false)}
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
    return <textarea name={name} required={required} rows={1} defaultValue={String(value ?? "")} />;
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

export function readFields(form: HTMLFormElement, schema: Schema): Values {
  const data = new FormData(form);
  const values: [string, unknown][] = [];
  for (const [name, field] of Object.entries(schema.properties ?? {})) {
    const text = String(data.get(name) ?? "");
    if (text === "") continue;
    try {
      values.push([
        name,
        field.type === "string" && !field.enum ? text : field.type === "number" ? Number(text) : JSON.parse(text),
      ]);
    } catch {
      throw new Error(`"${name}" must be valid JSON.`);
    }
  }
  return Object.fromEntries(values);
}
