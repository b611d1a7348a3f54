import type { Pending } from "../../../actors/index.ts";
import { oneLine, toJson } from "./terminal.ts";

interface Property {
  readonly type?: string;
  readonly enum?: readonly unknown[];
  readonly anyOf?: readonly Property[];
  readonly description?: string;
}

export interface Field {
  readonly name: string;
  /** What is typed is the value. Any other field takes JSON. */
  readonly isText: boolean;
  readonly summary: string;
}

/** The fields that a request for input has. One whose schema is a union or a record has none to list. */
export function fieldsOf({ schema = {} }: Pending): Field[] {
  const { properties = {}, required = [] } = schema as { properties?: Record<string, Property>; required?: string[] };
  return Object.entries(properties).map(([name, property]) => {
    const members = property.anyOf ?? [property];
    const kinds = members.flatMap((member) => member.enum?.map(toJson) ?? member.type ?? "JSON").join(" or ");
    const about = property.description ? `: ${property.description}` : "";
    return {
      name,
      isText: members.some(({ type }) => type === "string"),
      summary: oneLine(`${name} (${kinds}${required.includes(name) ? "" : ", optional"})${about}`),
    };
  });
}
