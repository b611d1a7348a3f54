import { postgresStore } from "troupe/postgres";
import { afterAll, beforeAll, describe, inject } from "vitest";
import { newSchema, pgBouncer } from "../support/postgres-server.ts";
import { testStore } from "../support/store-contract.ts";

describe("postgresStore", () => {
  testStore(() => postgresStore(newSchema()));
});

describe("behind PgBouncer in transaction mode", () => {
  let bouncer: Awaited<ReturnType<typeof pgBouncer>>;
  beforeAll(async () => {
    bouncer = await pgBouncer(inject("postgres").url);
  }, 120_000);
  afterAll(() => bouncer?.remove());

  testStore(() => postgresStore({ ...newSchema(), url: bouncer.url }));
});
