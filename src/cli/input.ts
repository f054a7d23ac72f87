import { createReadStream } from "node:fs";
import { codeOf, messageOf, UsageError } from "../runtime/errors.ts";

export const STDIN = "-";
export const MIB = 1024 * 1024;

export function inputName(file: string): string {
  return file === STDIN ? "stdin" : file;
}

export function unreadable(file: string, error: unknown): UsageError {
  const why = codeOf(error) === "ENOENT" ? "there is no such file or directory" : messageOf(error);
  return new UsageError(`cannot read ${inputName(file)}: ${why}`);
}

/** The whole of a file or of stdin. */
export async function readInput(file: string, maxBytes: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of file === STDIN ? process.stdin : createReadStream(file)) {
      bytes += chunk.length;
      if (bytes > maxBytes) throw new Error(`it is larger than the limit of ${maxBytes / MIB} MiB`);
      chunks.push(chunk);
    }
  } catch (error) {
    throw unreadable(file, error);
  }
  return Buffer.concat(chunks);
}
