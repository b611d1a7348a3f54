import type { Element } from "domhandler";

const UNSEEN = /^(?:script|style|title|template|noscript|iframe|datalist|rp|rt|xml|desc)$/;
const HIDING_STYLE = /(?:^|;)\s*(?:display\s*:\s*none|visibility\s*:\s*hidden)/i;

export function isShown({ name, attribs }: Element): boolean {
  const isHidden = (attribs.hidden ?? "until-found") !== "until-found" || HIDING_STYLE.test(attribs.style ?? "");
  return !UNSEEN.test(name) && !isHidden;
}
