import { isUtf8 } from "node:buffer";
import { decodeText } from "../runtime/text.ts";
import { type Command, resourceOf } from "./command.ts";

/** A body from a file or a Secret. A shim or a proxied service may count or sign its bytes, so UTF-8 reaches those untouched. */
export function bodyText(bytes: Buffer, command: Command): string {
  const isOpaque = !("manifests" in command) && !resourceOf(command);
  return isOpaque && isUtf8(bytes) ? bytes.toString() : decodeText(bytes);
}
