import { defineConfig } from "vitest/config";
import base from "../../vitest.config.ts";

const { globalSetup, maxWorkers, ...shared } = base.test ?? {};
const on = (store: string, include: string) => ({
  test: { ...shared, name: store, include: [include], provide: { store }, testTimeout: 60_000 },
});

// These need a browser, so their files have a name that `npm test` does not pick up.
export default defineConfig({
  test: {
    globalSetup,
    maxWorkers,
    projects: [
      on("sqlite", "test/browser/*.browser.ts"),
      on("postgres", "test/browser/{money,truth,studio,studio-chat}.browser.ts"),
    ],
  },
});
