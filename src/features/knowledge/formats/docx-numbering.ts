import { type Document, type Element, isTag } from "domhandler";
import { DomUtils } from "htmlparser2";
import { listNumber } from "./section.ts";

/** Styles are based on one another, in a damaged file in a circle. */
const MAX_STYLE_DEPTH = 10;

export function all(name: string, parent: Document | Element | undefined): Element[] {
  return DomUtils.getElementsByTagName(name, parent?.children ?? []);
}

export function child(parent: Element | undefined, name: string): Element | undefined {
  return parent?.children.filter(isTag).find((each) => each.name === name);
}

export function settingOf(parent: Element | undefined, name: string): string | undefined {
  return child(parent, name)?.attribs["w:val"];
}

function byId(name: string, id: string, parent: Document | Element | undefined): Map<string | undefined, Element> {
  return new Map(all(name, parent).map((element) => [element.attribs[id], element]));
}

/** Word stores no "4.2" or "(b)" with a paragraph: it counts them as it shows the document. So does this. */
export class Numbering {
  readonly #lists: Map<string | undefined, Element>;
  readonly #definitions: Map<string | undefined, Element>;
  readonly #styles: Map<string | undefined, Element>;
  /** The latest number at each level. Lists with one definition go on from each other, unless told to restart. */
  readonly #counts = new Map<Element, number[]>();
  readonly #restarted = new Set<Element>();

  constructor(numbering: Document, styles: Document) {
    this.#lists = byId("w:num", "w:numId", numbering);
    this.#definitions = byId("w:abstractNum", "w:abstractNumId", numbering);
    this.#styles = byId("w:style", "w:styleId", styles);
  }

  /** The label of the next paragraph, which has these properties. */
  next(properties: Element | undefined): string | undefined {
    if (child(child(properties, "w:rPr"), "w:del")) return undefined;
    const list = this.#lists.get(this.#inherited(properties, "w:numId") ?? "");
    const definition = this.#definitionOf(list);
    if (!definition) return undefined;
    const depth = Number(this.#inherited(properties, "w:ilvl") ?? 0);
    const overrides = byId("w:lvlOverride", "w:ilvl", list);
    const levels = byId("w:lvl", "w:ilvl", definition);
    const levelAt = (at: number): Element | undefined => child(overrides.get(`${at}`), "w:lvl") ?? levels.get(`${at}`);
    const startAt = (at: number): number => Number(settingOf(levelAt(at), "w:start") ?? 1);
    const level = levelAt(depth);
    if (!level) return undefined;

    const counts = this.#counts.get(definition)?.slice(0, depth + 1) ?? [];
    const override = overrides.get(`${depth}`);
    const restart = override && !this.#restarted.has(override) ? settingOf(override, "w:startOverride") : undefined;
    if (override) this.#restarted.add(override);
    counts[depth] = restart ? Number(restart) : (counts[depth] ?? startAt(depth) - 1) + 1;
    for (let at = 0; at < depth; at++) counts[at] ??= startAt(at);
    this.#counts.set(definition, counts);

    if (settingOf(level, "w:numFmt") === "bullet") return "-";
    return settingOf(level, "w:lvlText")?.replace(/%(\d)/g, (_, place) =>
      listNumber(
        counts[place - 1] ?? 0,
        child(level, "w:isLgl") ? "decimal" : settingOf(levelAt(place - 1), "w:numFmt"),
      ),
    );
  }

  /** One that is a list style points, through that style, to another. */
  #definitionOf(list: Element | undefined): Element | undefined {
    const of = (each: Element | undefined) => this.#definitions.get(settingOf(each, "w:abstractNumId") ?? "");
    const style = this.#styles.get(settingOf(of(list), "w:numStyleLink") ?? "");
    return of(style ? this.#lists.get(this.#inherited(child(style, "w:pPr"), "w:numId")) : list);
  }

  #inherited(properties: Element | undefined, name: string): string | undefined {
    let value = settingOf(child(properties, "w:numPr"), name);
    let style = this.#styles.get(settingOf(properties, "w:pStyle") ?? "");
    for (let depth = 0; value === undefined && style && depth < MAX_STYLE_DEPTH; depth++) {
      value = settingOf(child(child(style, "w:pPr"), "w:numPr"), name);
      style = this.#styles.get(settingOf(style, "w:basedOn") ?? "");
    }
    return value;
  }
}
