import type { Token } from "markdown-it";
import MarkdownIt from "../../../base/vendor/markdown.cts";
import { readHtml } from "./html.ts";
import type { DocumentLimits, ParsedDocument } from "./section.ts";

/** YAML or TOML. Markdown would take its last line for a heading. */
const FRONT_MATTER =
  /^\s*(---|\+\+\+)[ \t]*\n((?:#.*\n|\n)*["']?[\w-]+["']? *[:=][\s\S]*?)\n(?:\1|\.\.\.)[ \t]*(?:\n|$)/;

/** Any other tag is the writer's own text, as in `List<String>` or `<your name>`. */
const OTHER_TAG =
  /<(?!!--|\/?(?:a|abbr|article|aside|b|blockquote|br|caption|center|cite|code|col|colgroup|dd|del|details|div|dl|dt|em|figcaption|figure|font|h[1-6]|hr|i|img|ins|kbd|li|mark|ol|p|picture|pre|s|section|small|source|span|strike|strong|sub|summary|sup|table|tbody|td|tfoot|th|thead|tr|u|ul|video)[\s/>])/gi;
const SCRIPT_OR_STYLE = /^\s*<(script|style)\b[\s\S]*<\/\1>/i;
const MDX_STATEMENT = /^(?:import .*["'];?$|import \{$|export (?:const|default|function) )/m;
const MDX_COMMENT = /\{\/\*.*?\*\/\}/gs;
const HEADING_ID = /\s*\{#[\w-]+\}$/;

const parser = new MarkdownIt({ html: true, breaks: true });
// A footnote such as "[^1]: Ibid." has the form of a link's definition, which is not shown.
parser.validateLink = (url) => /[/#:]|\.[a-z]/i.test(url);

/** Reads the page that the Markdown makes, so comments, markup and embedded images are left out. */
export function readMarkdown(whole: string, format: "markdown" | "mdx", limits: DocumentLimits): ParsedDocument {
  const [frontMatter = "", , fields = ""] = FRONT_MATTER.exec(whole) ?? [];
  const tokens = parser.parse(whole.slice(frontMatter.length), {});
  const closed = new Set(whole.toLowerCase().match(/(?<=<\/)\w+/g));
  for (const [at, token] of tokens.entries()) {
    if (token.type === "html_block") token.content = withKnownTags(token.content.replace(SCRIPT_OR_STYLE, ""));
    if (!token.children) continue;
    if (format === "mdx") token.children = withoutCode(token);
    keepLiterals(token.children, closed);
    const last = token.children.at(-1);
    if (last && tokens[at - 1]?.type === "heading_open") last.content = last.content.replace(HEADING_ID, "");
  }
  const { sections } = readHtml(parser.renderer.render(tokens, parser.options, {}), limits);
  return { sections: [{ blocks: [fields] }, ...sections] };
}

function withKnownTags(html: string): string {
  return html.replace(OTHER_TAG, "&lt;");
}

function withoutCode({ content, children }: Token): Token[] {
  const isCode = MDX_STATEMENT.exec(content)?.index === 0 || content.replace(MDX_COMMENT, "").trim() === "";
  return isCode ? [] : (children ?? []);
}

/** Keeps what is markup only by accident: the "emphasis" in `5*3*2` and `__init__`, and a tag that is never closed. */
function keepLiterals(tokens: readonly Token[], closedTags: ReadonlySet<string>): void {
  const open: boolean[] = [];
  for (const [at, token] of tokens.entries()) {
    if (token.type === "html_inline") {
      const name = /^<(?!br|hr|img)(\w+)/.exec(token.content.toLowerCase())?.[1];
      if (name && !closedTags.has(name)) token.type = "text";
      else token.content = withKnownTags(token.content);
    }
    if (token.tag !== "em" && token.tag !== "strong") continue;
    const isMeant = token.markup === "*" ? /\w$/.test(tokens[at - 1]?.content ?? "") : isDunder(token, tokens[at + 1]);
    if (token.nesting > 0) open.push(isMeant);
    if (token.nesting > 0 ? isMeant : open.pop()) Object.assign(token, { type: "text", content: token.markup });
  }
}

function isDunder(opening: Token, inside: Token | undefined): boolean {
  return opening.markup === "__" && /^[a-z_]+$/.test(inside?.content ?? "");
}
