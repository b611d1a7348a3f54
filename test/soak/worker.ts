import { createRuntime } from "troupe";
import { checkoutAt, deskAt, storeOf } from "./desk.ts";

const place = JSON.parse(process.argv[2]);
// It is killed so often that a run may well be caught several times running.
await createRuntime({
  agents: [deskAt(place), checkoutAt(place)],
  store: storeOf(place),
  maxRecoveries: 50,
  leaseMs: 3000,
  logLevel: "error",
});
process.on("disconnect", () => process.exit());
process.send?.("ready");
