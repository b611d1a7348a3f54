import { readFile, stat } from "node:fs/promises";
import { basename } from "node:path";
import { messageOf, TroupeError } from "../../../machines/error.ts";
import type { Attachment } from "../../models/attachment.ts";

/** Reads one `--attach`: a file or a URL, whose extension gives its media type. */
export async function readAttachment(source: string, maxBytes: number): Promise<Attachment> {
  const { default: mime } = await import("mime");
  try {
    const url = /^https?:\/\//i.test(source) ? new URL(source) : undefined;
    const name = basename(url?.pathname ?? source);
    const mediaType = name.includes(".") && mime.getType(name);
    if (!mediaType) throw new Error("its name must end in a known extension, such as .png or .pdf");
    if (url) return { url: source, mediaType };
    if ((await stat(source)).size > maxBytes) throw new Error(`it is over the maxInputBytes of ${maxBytes}`);
    return { data: await readFile(source), mediaType, name };
  } catch (cause) {
    throw new TroupeError("INVALID_OPTION", `Cannot attach ${source}: ${messageOf(cause)}.`, { cause });
  }
}
