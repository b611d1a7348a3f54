import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { textOf } from "../format.ts";

export interface Schema {
  readonly type?: string | readonly string[];
  readonly format?: string;
  readonly description?: string;
  readonly default?: unknown;
  readonly const?: unknown;
  readonly enum?: readonly unknown[];
  readonly anyOf?: readonly Schema[];
  readonly items?: Schema;
  readonly properties?: Readonly<Record<string, Schema>>;
  readonly required?: readonly string[];
}

type Values = Readonly<Record<string, unknown>>;

interface FieldProps {
  readonly name: string;
  readonly schema: Schema;
  readonly value: unknown;
  readonly required: boolean;
  /** `undefined` leaves the field out. */
  onChange(value: unknown): void;
}

/** A schema apart from its `null`, and whether it had one. */
function withoutNull(schema: Schema): [Schema, boolean] {
  const kinds = schema.anyOf ?? (Array.isArray(schema.type) ? schema.type.map((type) => ({ type })) : []);
  const others = kinds.filter(({ type }) => type !== "null");
  const isNullable = others.length < kinds.length;
  return [others.length === 1 ? { ...schema, anyOf: undefined, ...others[0] } : schema, isNullable];
}

/** What an empty form stands for. */
export function blankOf(given: Schema): unknown {
  const [{ properties, required = [], type }, isNullable] = withoutNull(given);
  if (given.default !== undefined) return given.default;
  if (isNullable) return null;
  if (!properties) return type === "array" ? [] : undefined;
  return Object.fromEntries(
    Object.entries(properties).map(([name, field]) => [name, required.includes(name) ? blankOf(field) : field.default]),
  );
}

/** The controls for a JSON Schema. They change `value` one field at a time, so what is not touched stays as it was. */
export function Fields({ schema, value, onChange }: Omit<FieldProps, "name" | "required">): JSX.Element {
  if (!schema.properties) return <Field name="value" schema={schema} value={value} required onChange={onChange} />;
  const values = (value ?? {}) as Values;
  return (
    <>
      {Object.entries(schema.properties).map(([name, field]) => (
        <Field
          key={name}
          name={name}
          schema={field}
          value={Object.hasOwn(values, name) ? values[name] : undefined}
          required={schema.required?.includes(name) ?? false}
          onChange={(next) => onChange({ ...values, [name]: next })}
        />
      ))}
    </>
  );
}

function Field({ name, value, ...given }: FieldProps): JSX.Element {
  const [schema, isNullable] = withoutNull(given.schema);
  const required = given.required && !isNullable;
  const onChange = (next: unknown): void => given.onChange(next === undefined && isNullable ? null : next);
  const field = { name, schema, value: value ?? undefined, required, onChange };
  const title = (
    <>
      {name}
      {!required && <small>optional</small>}
      {value === undefined && schema.default !== undefined && <small>{textOf(schema.default)} if empty</small>}
      {schema.description && <small>{schema.description}</small>}
    </>
  );
  if (!schema.properties && !schema.items)
    return (
      // biome-ignore lint/a11y/noLabelWithoutControl: `Control` is the control.
      <label class="field">
        <span>{title}</span>
        <Control {...field} />
      </label>
    );
  const isOmitted = !required && field.value === undefined;
  return (
    <fieldset>
      <legend>{title}</legend>
      {schema.items ? <List {...field} /> : !isOmitted && <Fields {...field} />}
      {!required && (!schema.items || !isOmitted) && (
        <button type="button" onClick={() => onChange(isOmitted ? (blankOf(schema) ?? {}) : undefined)}>
          {isOmitted ? "Fill in" : "Leave out"} {name}
        </button>
      )}
    </fieldset>
  );
}

function List({ name, schema: { items: schema = {} }, value, onChange }: FieldProps): JSX.Element {
  const items: unknown[] = Array.isArray(value) ? value : [];
  // Controls keep their own text, so they are made anew when their places shift.
  const [removals, setRemovals] = useState(0);
  const remove = (index: number): void => {
    setRemovals(removals + 1);
    onChange(items.toSpliced(index, 1));
  };
  return (
    <>
      {items.map((item, index) => (
        <div key={`${removals} ${index}`} class="item">
          <Field
            name={`${name} ${index + 1}`}
            schema={schema}
            value={item}
            required
            onChange={(next) => onChange(items.with(index, next))}
          />
          <button type="button" aria-label={`Remove item ${index + 1}`} onClick={() => remove(index)}>
            Remove
          </button>
        </div>
      ))}
      <button type="button" onClick={() => onChange([...items, blankOf(schema)])}>
        Add an item
      </button>
    </>
  );
}

/** How a value is written in a control, and read from it. */
interface Notation {
  readonly input?: { readonly type: "number" | "date" | "datetime-local"; readonly step?: number | "any" };
  write(value: unknown): string;
  read(text: string): unknown;
}

const TEXT: Notation = { write: textOf, read: String };
const AS_JSON: Notation = { write: (value) => JSON.stringify(value), read: JSON.parse };
const LOCAL_TIME: Notation = {
  input: { type: "datetime-local", step: "any" },
  write(value) {
    const time = new Date(String(value));
    return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toJSON()?.slice(0, -1) ?? "";
  },
  read: (text) => new Date(text).toISOString(),
};

function notationOf({ type, format }: Schema): Notation {
  if (type === "number" || type === "integer")
    return { input: { type: "number", step: type === "integer" ? 1 : "any" }, write: String, read: Number };
  if (type !== "string") return AS_JSON;
  if (format === "date") return { ...TEXT, input: { type: "date" } };
  return format === "date-time" ? LOCAL_TIME : TEXT;
}

function Control({ name, schema, value, required, onChange }: FieldProps): JSX.Element {
  const only = schema.const === undefined ? undefined : [schema.const];
  const choices = schema.enum ?? only ?? (schema.type === "boolean" ? [true, false] : undefined);
  const notation = choices ? AS_JSON : notationOf(schema);
  const [text, setText] = useState(value === undefined ? "" : notation.write(value));
  const onInput = ({ currentTarget }: Event): void => {
    const control = currentTarget as HTMLInputElement;
    setText(control.value);
    try {
      onChange(control.value === "" ? undefined : notation.read(control.value));
      control.setCustomValidity("");
    } catch {
      control.setCustomValidity(notation === AS_JSON ? "This must be valid JSON." : "This is not a valid time.");
    }
  };
  // Text that came empty may stay so.
  const shared = { name, value: text, required: required && value !== "", onInput };
  if (choices)
    return (
      <select {...shared}>
        <option value="" />
        {choices.map((choice) => (
          <option key={choice} value={JSON.stringify(choice)}>
            {String(choice)}
          </option>
        ))}
      </select>
    );
  if (notation.input) return <input {...notation.input} {...shared} />;
  if (notation === AS_JSON) return <textarea {...shared} class="code" rows={3} placeholder="JSON" />;
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) event.preventDefault();
  };
  return <textarea {...shared} rows={1} title="Shift+Enter starts a new line" onKeyDown={onKeyDown} />;
}
