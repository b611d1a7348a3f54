// A step of the build. It makes a few built modules stand alone, so that users install or load no large package for
// a small part of it, and a bundler finds no file that is read from disk. Until then they work from the checkout.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { build, type Plugin } from "esbuild";

const CODE = ["docx.cjs", "markdown.cjs", "openai.js", "phone-numbers.cjs"].map(
  (name) => `dist/src/base/vendor/${name}`,
);
const DATA = ["dist/src/base/vendor/character-maps.cjs", "dist/src/interfaces/server/studio-files.cjs"];
/** Copied in too: the character maps, and the packages of Studio's page. */
const ALSO_SHIPPED = ["node_modules/pdfjs-dist/cmaps", "node_modules/eventsource-parser", "node_modules/preact"];

const NO_OPENAI_LOG: Plugin = {
  name: "no-openai-log",
  setup: ({ onResolve }) =>
    onResolve({ filter: /\/log\.mjs$/ }, () => ({ path: resolve("dist/src/base/vendor/openai-log.js") })),
};

const inputs = (await Promise.all(CODE.map(inline))).flat();
for (const file of DATA)
  writeFileSync(file, `module.exports = ${JSON.stringify(createRequire(import.meta.url)(resolve(file)))};\n`);

const packages = inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []);
const notices = [...new Set(packages), ...ALSO_SHIPPED].sort().map(noticeOf);
writeFileSync("dist/src/base/vendor/LICENSES.txt", notices.join("\n\n"));

/** Gives the files that went into it. */
async function inline(file: string): Promise<string[]> {
  const { metafile } = await build({
    entryPoints: [file],
    outfile: file,
    format: file.endsWith(".cjs") ? "cjs" : "esm",
    allowOverwrite: true,
    bundle: true,
    platform: "node",
    minifyWhitespace: true,
    metafile: true,
    plugins: [NO_OPENAI_LOG],
  });
  return Object.keys(metafile.inputs);
}

function noticeOf(folder: string): string {
  const read = (name: string): string => readFileSync(join(folder, name), "utf8");
  const texts = readdirSync(folder)
    .filter((name) => /^(?:licen[cs]e|notice)/i.test(name))
    .map(read);
  // A licence's name is not enough: its terms ask for its text and the copyright line.
  const notice = texts.join("\n") || /^#+ *licen[cs]e.*copyright.*/ims.exec(read("README.md"))?.[0];
  if (!notice) throw new Error(`${folder} has no licence text, so its code cannot be shipped.`);
  return `== ${folder.split("node_modules/").at(-1)}\n\n${notice}`;
}
