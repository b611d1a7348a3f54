import { expect, test } from "vitest";
import { simulate } from "./simulate.ts";

const first = Number(process.env.FIRST_SEED ?? 1);
const count = Number(process.env.SEEDS ?? 300);

test(`the promises hold for ${count} seeds from ${first}`, { timeout: 30_000 + count * 200 }, async () => {
  const broken = [];
  for (let seed = first; seed < first + count && broken.length < 5; seed++) {
    const { faults, appends } = await simulate(seed);
    if (faults.length === 0) continue;
    broken.push(`FIRST_SEED=${seed} SEEDS=1: ${faults.join("; ")}`);
    if (count > 1) continue;
    const lines = appends.map(
      ({ id, writer, entries }) =>
        `${writer.slice(0, 4)} ${id.slice(-12)} ${entries
          .filter(({ type }) => !type.startsWith("step."))
          .map((entry) => `${entry.type} ${entry.call ?? entry.task ?? entry.child ?? entry.run ?? entry.id ?? ""}`)
          .join(", ")}`,
    );
    console.log(lines.join("\n"));
  }
  expect(broken).toEqual([]);
});
