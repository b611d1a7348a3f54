// The file that the command line is given, for its workflows and its evaluation.
import { workflow } from "../../../dist/src/index.js";
import { desk as anyDesk, model } from "../desk.ts";
import { inTurn } from "../measure.ts";

export const desk = anyDesk({ model: model(2) });

/** Each takes a count. */
export const stepper = workflow({
  name: "stepper",
  run: async (count, context) => (await inTurn(Number(count), (n) => context.step(`step${n}`, () => n))).length,
});
export const listener = workflow({
  name: "listener",
  run: async (count, context) => (await inTurn(Number(count), () => context.receive("paid"))).length,
});

export default desk;
