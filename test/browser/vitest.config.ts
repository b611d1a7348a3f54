import { defineConfig } from "vitest/config";
import base from "../../vitest.config.ts";

// These need a browser, so their files have a name that `npm test` does not pick up.
export default defineConfig({
  test: { ...base.test, include: ["test/browser/*.browser.ts"], testTimeout: 60_000 },
});
