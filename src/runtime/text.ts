import { getBOMEncoding, legacyHookDecode, TextDecoder } from "@exodus/bytes/encoding-lite.js";

/**
 * The text of a user's file: UTF-8, or what its byte order mark says, as Windows PowerShell's `>` writes UTF-16.
 * Nothing is guessed. The error names the line and the cause, and quotes nothing.
 */
export function decodeText(bytes: Uint8Array, { fatal = true } = {}): string {
  const decoder = new TextDecoder(getBOMEncoding(bytes) ?? "utf-8", { fatal });
  let text: string;
  try {
    text = decoder.decode(bytes);
  } catch {
    const problem = `it is not ${decoder.encoding.toUpperCase()} text (Windows-1252, or UTF-16 with no byte order mark?)`;
    throw new EncodingError(legacyHookDecode(bytes), "\uFFFD", problem);
  }
  if (!text.includes("\0")) return text;
  throw new EncodingError(text, "\0", "it has NUL bytes (UTF-16 with no byte order mark, or no text at all?)");
}

/** Certificates or a key. What stands between the blocks is never read, so it may be in any code page. */
export function decodePem(bytes: Uint8Array): string {
  return plainLines(decodeText(bytes, { fatal: false }));
}

/** With Unix line ends, and without the byte order marks that files keep when they are joined with cat. */
export function plainLines(text: string): string {
  return text.replace(/(?<=^|[\r\n])\uFEFF/g, "").replace(/\r\n?/g, "\n");
}

export class EncodingError extends Error {
  constructor(text: string, culprit: string, problem: string) {
    super(`line ${text.slice(0, text.indexOf(culprit)).split(/\r\n?|\n/).length}: ${problem}; save it as UTF-8`);
  }
}
