import { defineConfig } from "vitest/config";

// Tests import "troupe" as users do. It resolves to the build, which Node loads as it is.
export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/postgres-setup.ts",
    testTimeout: 30_000,
    hookTimeout: 30_000,
    maxWorkers: 2,
    server: { deps: { external: [/\/dist\//] } },
  },
});
