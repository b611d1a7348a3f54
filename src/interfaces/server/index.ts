export { type AppOptions, createApp } from "./app.ts";
export type { Authorize, Principal, RunAction } from "./http/access.ts";
export { type ServeOptions, type Server, serve } from "./serve.ts";
