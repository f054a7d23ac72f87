import * as z from "zod";
import { isWrite, METHODS } from "../api/cluster-controller.ts";
import { urlProblem } from "../api/request-url.ts";

import { LIMITS } from "../tunnel/protocol.ts";

export const MAX_BODY_BYTES = 1024 * 1024;

/** What a cluster is asked to do. It travels as JSON text, and a grant signs the digest of that text. */
export const commandSchema = z.object({
  destination: z.string(),
  method: z.enum(METHODS),
  url: z.string(),
  body: z.string().optional(),
  contentType: z.string().optional(),
  timeoutSeconds: z.int().min(1).max(3600),
});
export type Command = z.infer<typeof commandSchema>;

/** A write goes through the ledger and keeps its order. A read may run twice. */
export function writes(command: Command): boolean {
  return isWrite(command.method);
}

/** The origin checks this so that it can say Invalid, and the cluster again, because it trusts no one with its URL. */
export function commandProblem({ destination, url, body, contentType }: Command): string | undefined {
  if (!/^[!-~]+$/.test(destination)) return "destination must be printable ASCII, without spaces";
  if (contentType !== undefined && !/^[!-~]+\/[ -~]+$/.test(contentType)) {
    return "contentType must be a media type, such as application/json";
  }
  const bytes = Buffer.byteLength(body ?? "");
  if (bytes > MAX_BODY_BYTES) return `the body has ${bytes} bytes, and the limit is ${MAX_BODY_BYTES}`;
  return urlProblem(url);
}

/** Only a body full of control characters, which JSON must escape twice over, can fail this. */
export function fitsInAFrame(text: string): boolean {
  return Buffer.byteLength(JSON.stringify(text)) <= LIMITS.commandBytes;
}
