export { type AppOptions, createApp } from "./app.ts";
export type { Principal } from "./http/access.ts";
export { type ServeOptions, type Server, serve } from "./serve.ts";
