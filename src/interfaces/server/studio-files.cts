// Studio's files by name. The build replaces this module with its value, so that a bundled app has them too.
import type * as Fs from "node:fs";

const { readdirSync, readFileSync }: typeof Fs = require("node:fs");
const folder = `${__dirname}/../../../studio/`;

// @ts-expect-error: `export =` is not erasable syntax
export = Object.fromEntries(readdirSync(folder).map((name) => [name, readFileSync(folder + name, "utf8")]));
