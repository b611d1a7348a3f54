import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { unexportedTypes } from "../../scripts/unexported-types.ts";

test("the package exports every type that its signatures name", () => {
  const { exports } = JSON.parse(readFileSync("package.json", "utf8"));
  // Export each from its entry's index.ts, or mark the member that names it as internal.
  expect(unexportedTypes(Object.values(exports).flatMap((entry) => entry.types ?? []))).toEqual([]);
});

test("a type is found through imports, other types and a change of name", () => {
  const folder = mkdtempSync(join(tmpdir(), "types-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const files = {
    index: 'export { pay, type Cents as Amount } from "./pay.ts";',
    pay: `import type { Order as Paid } from "./order.ts";
      export type Cents = number;
      export type Unused = 1;
      export declare function pay(order: Paid, cents: Cents): Promise<import("./order.ts").Receipt>;`,
    order: "interface Base {} export interface Order extends Base {} export type Receipt = string;",
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, `${name}.d.ts`), text);

  const paths = unexportedTypes([join(folder, "index.d.ts")]).map((line) => /\((.*)\)/.exec(line)[1]);
  expect(paths).toEqual(["pay > Order", "pay > Receipt", "pay > Order > Base"]);
});
