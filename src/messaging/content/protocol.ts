/**
 * The service `content`. It travels in requests and replies, whose bodies a relay passes on unread.
 *
 *   {origin, digest, bytes, first, count} ─►
 *                                         ◄─ {data}            the first parts of those asked for, in base64
 *                                         ◄─ {data: "", problem?}  none came within `HOLD_MS`; ask again
 *                                         ◄─ {declined: true}  a relay has no room; ask nearer to the origin
 */
import * as z from "zod";
import { clusterName } from "../../api/cluster.ts";
import { contentRefSchema } from "./ports.ts";
import { MAX_CIPHERTEXT_BYTES } from "./sealing.ts";

export const CONTENT_SERVICE = "content";

/** The least that is asked for. A link of 1 KB/s carries it in six seconds, and its reply lets small frames pass. */
export const PART_BYTES = 4096;
export const MAX_PARTS_PER_ASK = 64;
/** How long a daemon keeps an ask for parts that it is itself waiting for. */
export const HOLD_MS = 4000;

export const askSchema = z.object({
  origin: clusterName,
  digest: contentRefSchema.shape.digest,
  bytes: z.int().min(1).max(MAX_CIPHERTEXT_BYTES),
  first: z.int().min(0),
  count: z.int().min(1).max(MAX_PARTS_PER_ASK),
});
export type Ask = z.infer<typeof askSchema>;

export const answerSchema = z.union([
  z.object({ data: z.string(), problem: z.string().max(1000).optional() }),
  z.object({ declined: z.literal(true) }),
]);
export type Answer = z.infer<typeof answerSchema>;
