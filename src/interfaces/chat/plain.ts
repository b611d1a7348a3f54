// Turns and their parts as they are, for Studio and other pages that speak neither protocol.

import { toJson } from "../../base/json.ts";
import type { AnswerWriter, ChatPart, ChatTurn, PartsEvent, WordsPart } from "./parts.ts";

export function withoutFileData({ message, ...turn }: ChatTurn): ChatTurn {
  const attachments = message.attachments?.map((file) => ({ ...file, data: undefined }));
  return { ...turn, message: { ...message, attachments } } as ChatTurn;
}

/** It tells of parts alone. The page reads how the run stands from the run. */
export class PartsWriter implements AnswerWriter {
  readonly isClosed = false;
  #frames = "";

  changed(part: ChatPart): void {
    this.#send({ type: "changed", part });
  }

  wrote(part: WordsPart, text: string): void {
    this.#send({ type: "wrote", part: { ...part, text } });
  }

  retracted(parts: readonly ChatPart[]): void {
    for (const part of parts) this.#send({ type: "retracted", part });
  }

  take(): string {
    const frames = this.#frames;
    this.#frames = "";
    return frames;
  }

  #send(event: PartsEvent): void {
    this.#frames += `data: ${toJson(event)}\n\n`;
  }
}
