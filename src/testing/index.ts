export {
  type ScriptedModel,
  type ScriptedReply,
  type ScriptedToolCall,
  type ScriptedTurn,
  type ScriptFunction,
  scriptedModel,
} from "./scripted-model.ts";
