import { z } from "zod";

/** An image or a file, as bytes or as a URL that the provider fetches. */
export type Attachment = { readonly mediaType: string; readonly name?: string } & (
  | { readonly data: Uint8Array; readonly url?: undefined }
  | { readonly url: string; readonly data?: undefined }
);

export const attachmentSchema = z
  .strictObject({
    mediaType: z.string().regex(/^[\w.+-]+\/[\w.+-]+$/, 'must be a media type such as "image/png"'),
    name: z.string().min(1).optional(),
    data: z.instanceof(Uint8Array, { error: "must be a Uint8Array or a Buffer" }).optional(),
    url: z.url({ protocol: /^https?$/, error: "must be an http or https URL" }).optional(),
  })
  .refine(({ data, url }) => !data !== !url, "needs either data or url")
  // One form for each attachment, so that the same request is recognised however it was spelled.
  .transform(({ mediaType, name, data, url }): Attachment => {
    const source = data ? { data: new Uint8Array(data.buffer, data.byteOffset, data.length) } : { url: url as string };
    return { mediaType: mediaType.toLowerCase(), ...(name && { name }), ...source };
  });

export function isImage({ mediaType }: Attachment): boolean {
  return mediaType.startsWith("image/");
}

/** Its own URL, or a `data:` URL of its bytes. */
export function urlOf({ url, data, mediaType }: Attachment): string {
  return url ?? `data:${mediaType};base64,${Buffer.from(data).toString("base64")}`;
}

/** OpenAI refuses a file with no name, and tells its kind by the extension. */
export function fileNameOf({ name, mediaType }: Attachment): string {
  return name ?? `attachment.${mediaType === "text/plain" ? "txt" : mediaType.split("/")[1]}`;
}
