import { defineConfig } from "vitest/config";

// Tests import "troupe" as users do. It resolves to the build, which Node loads as it is.
export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/postgres-setup.ts",
    testTimeout: 30_000,
    hookTimeout: 30_000,
    // Tests spend much of their time waiting for processes and timers, so two cores carry four.
    maxWorkers: 4,
    // Many tests race real processes and servers, and a stalled machine can fail one. The report names each retry.
    retry: process.env.CI ? 1 : 0,
    server: { deps: { external: [/\/dist\//] } },
  },
});
