export type { Principal } from "./access.ts";
export { type AppOptions, createApp } from "./app.ts";
export { type ServeOptions, type Server, serve } from "./serve.ts";
