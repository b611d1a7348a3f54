export { type ErrorCode, type ErrorInfo, TroupeError } from "../machines/error.ts";
export type { Message, Model, ModelContext, ModelReply, ModelRequest, ToolCall, ToolSpec } from "./models/model.ts";
export { openai } from "./models/openai/openai.ts";
export type { OpenAIOptions } from "./models/openai/options.ts";
