// A provider's cache matches only the start of a request. So what a turn was shown beside its input stays where it was
// in the session's later requests, and each turn adds only what is new.

import { digestOf } from "../../base/digest.ts";
import type { Message } from "../../models/model.ts";
import { tokensOfAll } from "../../models/tokens.ts";
import type { HistoryTurn } from "../sessions/turn.ts";
import { FOUND_SHARE } from "./compact.ts";
import type { Allowance } from "./fit.ts";
import { type Layers, layer, type Passage } from "./layers.ts";

/** After a longer gap between turns the cache is cold, and old passages would be paid for in full. */
const CACHE_LIFE_MS = 60 * 60_000;

/** What one turn added to a layer. */
interface Added<Item> {
  readonly items: readonly Item[];
  /** What earlier turns added is shown no more. */
  readonly replaces?: boolean;
}

/** Stored with a turn. Memories may be erased, so they are there only as digests, and are read anew by each turn. */
export interface Shown {
  readonly profile?: Added<string>;
  readonly learnings?: Added<string>;
  readonly recalled?: Added<string>;
  readonly passages?: Added<Passage>;
  readonly basis?: string;
}

export interface PlacementOptions {
  readonly history: readonly HistoryTurn[];
  /** Changes when earlier passages may be outdated, or not for this run to see. */
  readonly basis: string;
  readonly startedAt: number;
  readonly allowance: Allowance;
}

/** A layer's messages, each by the index of the turn that it comes before. The current turn's index is the last. */
interface Placed<Item> {
  readonly messages: ReadonlyMap<number, Message>;
  readonly added: Added<Item> | undefined;
}

/** A turn's layer is the same message in each later turn, so that its tokens are counted once. */
const messagesByList = new WeakMap<Added<unknown>, Message>();

/** The history with the layers among its turns, and what to store with the current one. */
export function placeLayers(
  layers: Layers,
  options: PlacementOptions,
): { messages: Message[]; shown: Shown | undefined } {
  const { history, basis } = options;
  const profile = placeLines("profile", layers.profile ? layers.profile.split("\n") : [], history);
  const learnings = placeLines("learnings", layers.learnings ?? [], history);
  const recalled = placeLines("recalled", layers.recalled, history);
  const passages = placePassages(cited(layers.passages), options);
  const all = [profile, learnings, recalled, passages];
  const messages = [...history, undefined].flatMap((turn, index) => [
    ...all.flatMap((placed) => placed.messages.get(index) ?? []),
    ...(turn?.messages ?? []),
  ]);
  const shown = {
    profile: profile.added,
    learnings: learnings.added,
    recalled: recalled.added,
    passages: passages.added,
    basis,
  };
  return { messages, shown: all.some(({ added }) => added) ? shown : undefined };
}

/** Lines stay in their places for as long as every one of them is still given. */
function placeLines(
  name: "profile" | "learnings" | "recalled",
  lines: readonly string[],
  history: PlacementOptions["history"],
): Placed<string> {
  const byDigest = new Map(lines.map((line) => [digestOf(line).slice(0, 8), line]));
  const earlier = addedBy(history, (shown) => shown[name]);
  const keepsEarlier = [...earlier.values()].every(({ items }) => items.every((digest) => byDigest.has(digest)));
  return place(earlier, [...byDigest.keys()], keepsEarlier, history.length, (digests, mayChange) => {
    const texts = digests.map((digest) => byDigest.get(digest));
    return layer(name, name === "profile" ? texts.join("\n") : texts, mayChange);
  });
}

/** Passages stay, whether or not they are found again, until they may be outdated or take too much room. */
function placePassages(
  found: readonly Passage[],
  { history, basis, startedAt, allowance }: PlacementOptions,
): Placed<Passage> {
  const earlier = addedBy(history, (shown) => shown.passages);
  const placed = (keepsEarlier: boolean): Placed<Passage> =>
    place(earlier, found, keepsEarlier, history.length, (items, mayChange) => layer("passages", items, mayChange));
  const isWarm = startedAt - (history.at(-1)?.at ?? 0) <= CACHE_LIFE_MS;
  const isCurrent = [...earlier.keys()].every((index) => shownBy(history[index]).basis === basis);
  if (earlier.size === 0 || !isWarm || !isCurrent) return placed(false);
  const kept = placed(true);
  return allowance.holds(tokensOfAll([...kept.messages.values()]) / FOUND_SHARE) ? kept : placed(false);
}

function place<Item>(
  earlier: ReadonlyMap<number, Added<Item>>,
  given: readonly Item[],
  keepsEarlier: boolean,
  current: number,
  toMessage: (items: readonly Item[], mayChange: boolean) => Message,
): Placed<Item> {
  const lists = new Map(keepsEarlier ? earlier : []);
  const seen = new Set([...lists.values()].flatMap(({ items }) => items.map((item) => JSON.stringify(item))));
  const items = given.filter((item) => !seen.has(JSON.stringify(item)));
  const replaces = !keepsEarlier && earlier.size > 0;
  const added = replaces ? { items, replaces } : { items };
  if (items.length > 0) lists.set(current, added);
  const messageOf = (list: Added<Item>): Message => {
    // A list that has replaced others is likely to be replaced too.
    const message = messagesByList.get(list) ?? toMessage(list.items, list.replaces ?? false);
    messagesByList.set(list, message);
    return message;
  };
  return {
    messages: new Map(Array.from(lists, ([index, list]) => [index, messageOf(list)])),
    added: replaces || items.length > 0 ? added : undefined,
  };
}

/** What the turns have added to a layer since it was last replaced, by their indexes. */
function addedBy<Item>(
  history: PlacementOptions["history"],
  pick: (shown: Shown) => Added<Item> | undefined,
): Map<number, Added<Item>> {
  const lists = new Map<number, Added<Item>>();
  for (const [index, turn] of history.entries()) {
    const added = pick(shownBy(turn));
    if (added?.replaces) lists.clear();
    if (added?.items.length) lists.set(index, added);
  }
  return lists;
}

function shownBy(turn: HistoryTurn | undefined): Shown {
  return (turn?.shown ?? {}) as Shown;
}

export function cited(passages: readonly Passage[]): Passage[] {
  return passages.map(({ source, text }) => ({ source, text }));
}
