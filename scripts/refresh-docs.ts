import { readFileSync, writeFileSync } from "node:fs";
import { listPages, refreshed } from "./doc-blocks.ts";

for (const path of listPages()) writeFileSync(path, refreshed(readFileSync(path, "utf8")));
