import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, relative, resolve } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { listPages, refreshed } from "../../scripts/doc-blocks.ts";
import { scratchFolder } from "../support/world.ts";

const read = (path: string) => readFileSync(path, "utf8");
const proseOf = (page: string) => page.replace(/^(`{3,})[\s\S]*?^\1$/gm, "");
const anchorsOf = (page: string) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
const linksOf = (page: string) =>
  [...proseOf(read(page)).matchAll(/\]\((?!\w+:)([^)#]*)#?([^)]*)\)/g)].map(([, file, anchor]) => ({
    page,
    target: file ? relative(".", resolve(dirname(page), file)) : page,
    anchor,
  }));

const FOR_CONTRIBUTORS = ["CONTRIBUTING.md", "docs/architecture.md", "docs/performance.md"];
const manual = listPages().filter((path) => path.startsWith("docs/"));

describe.each(listPages())("%s", (path) => {
  test("shows its examples and diagrams as they are now (else: npm run docs)", () => {
    expect(read(path)).toBe(refreshed(read(path)));
  });

  test("takes all of its TypeScript from examples/", () => {
    expect(
      read(path).match(/(?<!<!-- example: examples\/\S+ -->\n)^```(ts|typescript|js|javascript)\n.*/gm),
    ).toBeNull();
  });

  test("has no broken links", () => {
    const broken = linksOf(path).filter(
      ({ target, anchor }) => !existsSync(target) || (anchor && !anchorsOf(read(target)).includes(anchor)),
    );
    expect(broken).toEqual([]);
  });
});

test("pages for users link only to what the package ships", () => {
  const shipped = ["README.md", "LICENSE", ...JSON.parse(read("package.json")).files];
  const dead = listPages()
    .filter((path) => !FOR_CONTRIBUTORS.includes(path))
    .flatMap(linksOf)
    .filter(({ target }) => !shipped.some((entry) => target === entry || target.startsWith(`${entry}/`)));
  expect(dead).toEqual([]);
});

test("the manual's index lists every page", () => {
  const listed = ["docs/README.md", ...linksOf("docs/README.md").map(({ target }) => target)];
  expect(manual.filter((path) => !listed.includes(path))).toEqual([]);
});

test("the manual has at most 36,000 words, code included", () => {
  const words = manual.flatMap((path) => read(path).match(/\S+/g));
  expect(words.length).toBeLessThanOrEqual(36_000);
});

/** Without the spaces and quotes in which a comment may differ from what Node prints. */
const bare = (text: string) => text.replace(/[\s"']/g, "");

/** What the comments after `console.log` say, where "…" stands for anything and a remark may follow a number. */
function claimsOf(source: string): RegExp[] {
  return [...source.matchAll(/console\.log\(.*\); \/\/ (\d+(?=: )|.*)/g)].map(([, claim]) => {
    const escaped = bare(claim).replace(/[$()*+.?[\\\]^{|}]/g, "\\$&");
    return new RegExp(escaped.replaceAll("…", ".*"));
  });
}

test.each(readdirSync("examples").filter((name) => name.endsWith(".ts")))(
  "examples/%s runs, and prints what its comments say",
  async (name) => {
    const path = resolve("examples", name);
    const args = ["--import", import.meta.resolve("tsx"), path];
    // An example must not reach a real provider, whatever this machine's environment holds.
    const env = { ...process.env, OPENAI_API_KEY: "", OPENAI_BASE_URL: "http://127.0.0.1:1/v1", FORCE_COLOR: "0" };
    const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: scratchFolder(), env });
    for (const claim of claimsOf(read(path))) expect(bare(stdout)).toMatch(claim);
  },
);
