export type { BodyLimits } from "../protocol/bodies.ts";
export { type AppOptions, createApp } from "./app.ts";
export type { Authorize, Principal, RunAction, RunToAuthorize } from "./http/access.ts";
export type { GuardOptions } from "./http/guard.ts";
export { type ServeOptions, type Server, serve } from "./serve.ts";
