// The build's last step. It makes a few built modules stand alone, so that users install no large package for a small
// part of it, and a bundler finds no file that is read from disk. Until then they work from the checkout.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { buildSync } from "esbuild";

const CODE = ["dist/src/vendor/docx.cjs", "dist/src/vendor/phone-numbers.cjs"];
const DATA = ["dist/src/vendor/character-maps.cjs", "dist/src/server/studio-files.cjs"];

const { metafile } = buildSync({
  entryPoints: CODE,
  outdir: "dist/src/vendor",
  outExtension: { ".js": ".cjs" },
  allowOverwrite: true,
  bundle: true,
  platform: "node",
  minifyWhitespace: true,
  metafile: true,
});
for (const file of DATA)
  writeFileSync(file, `module.exports = ${JSON.stringify(createRequire(import.meta.url)(resolve(file)))};\n`);

const packages = Object.keys(metafile.inputs).flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []);
const notices = [...new Set(packages), "node_modules/pdfjs-dist/cmaps"].sort().map(noticeOf);
writeFileSync("dist/src/vendor/LICENSES.txt", notices.join("\n\n"));

function noticeOf(folder: string): string {
  const read = (name: string): string => readFileSync(join(folder, name), "utf8");
  const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  return `== ${folder.split("node_modules/").at(-1)}\n\n${file ? read(file) : JSON.parse(read("package.json")).license}`;
}
