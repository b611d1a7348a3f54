import type { TestProject } from "vitest/node";
import { postgresServer } from "./postgres-process.ts";

/** One server for the whole test run. Nothing crashes it, so it need not wait for the disk. */
export default async function setup(project: TestProject) {
  const { url, adminUrl, remove } = await postgresServer({ fsync: "off", max_connections: 200 });
  project.provide("postgres", { url, adminUrl });
  return remove;
}

declare module "vitest" {
  interface ProvidedContext {
    postgres: { url: string; adminUrl: string };
  }
}
