/**
 * The `offer` stream service. Each side sends JSON, one message a line. The provider sends its offer, or null to withdraw
 * it. The consumer answers each with `{done}`, and sends `{verdict}` at first and whenever its answer changes.
 */
import type { Duplex } from "node:stream";
import * as z from "zod";
import { advertisementSpecSchema, advertisementStatusSchema } from "../api/advertisement.ts";
import { parseJson } from "../runtime/parse.ts";

export const OFFER_SERVICE = "offer";
const MAX_LINE_LENGTH = 256 * 1024;

export const offerMessageSchema = z.object({
  spec: advertisementSpecSchema
    .pick({ clusterID: true, cost: true, timestamp: true, offer: true })
    .required({ offer: true })
    .nullable(),
});
export type OfferSpec = NonNullable<z.infer<typeof offerMessageSchema>["spec"]>;

const verdictSchema = advertisementStatusSchema.pick({
  phase: true,
  message: true,
  remappedPodCIDR: true,
  user: true,
  sealingKey: true,
});
export type OfferVerdict = z.infer<typeof verdictSchema>;

export const answerMessageSchema = z.object({
  done: z.object({ error: z.string().optional() }).optional(),
  /** Null where the consumer holds no offer of ours. */
  verdict: verdictSchema.nullable().optional(),
});

export function verdictOf(status: unknown): OfferVerdict {
  return verdictSchema.safeParse(status ?? {}).data ?? {};
}

export function send(stream: Duplex, message: object): void {
  if (stream.writableLength > MAX_LINE_LENGTH) stream.destroy(new Error("the other cluster does not read"));
  else if (stream.writable) stream.write(`${JSON.stringify(message)}\n`);
}

/** Reads no further than it is asked to. It throws on a break, and on a line that is too long or malformed. */
export async function* messages<T>(stream: Duplex, schema: z.ZodType<T>): AsyncGenerator<T> {
  let unread = "";
  for await (const text of stream.setEncoding("utf8")) {
    const lines = (unread + text).split("\n");
    unread = lines.pop() ?? "";
    if (unread.length > MAX_LINE_LENGTH)
      throw new Error(`a message is over the limit of ${MAX_LINE_LENGTH} characters`);
    for (const line of lines) yield parseJson(schema, line, "a message about an offer");
  }
}

export function credentialContext(provider: string): string {
  return `credential/${provider}`;
}
