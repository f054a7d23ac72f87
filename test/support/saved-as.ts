const utf16 = (text: string) => Buffer.from(`\uFEFF${text}`, "utf16le");

/** One text, as Windows and editors save it. */
export const SAVED_AS: Record<string, (text: string) => Buffer> = {
  "UTF-8": (text) => Buffer.from(text),
  "UTF-8 with a mark": (text) => Buffer.from(`\uFEFF${text}`),
  "PowerShell's UTF-16": (text) => utf16(text.replaceAll("\n", "\r\n")),
  "big-endian UTF-16": (text) => utf16(text).swap16(),
  "CR line ends": (text) => Buffer.from(text.replaceAll("\n", "\r")),
};
