import { deflateRawSync, inflateRawSync } from "node:zlib";
import * as z from "zod";
import { messageOf } from "../../runtime/errors.ts";
import { isRecord, jsonOrUndefined, parseValue } from "../../runtime/parse.ts";
import { InvalidCommand } from "./plan.ts";
import { VERDICTS, type VerdictName } from "./verdict.ts";

const VERSION = 1;
/** An object's annotations may take 256 KiB together. This holds about 100,000 names like `store-12345`. */
export const MAX_RECORD_BYTES = 240 * 1024;
const PLAIN_NAMES_BYTES = 1024;
const MAX_NAMES_BYTES = 16 * 1024 * 1024;

/** How far an edit may put back the deadline for a cluster that has been granted the command. */
export const MAX_EXTENSION_MS = 12 * 3_600_000;

const releaseSchema = z.object({
  /** No key that joined later is asked to run it. */
  joinedByMs: z.number(),
  /** No grant is issued after this, however far the deadline is put back, because ledgers do not keep it for ever. */
  cutoffMs: z.number(),
});
export type Release = z.infer<typeof releaseSchema>;

const batchSchema = z.object({
  attempt: z.int(),
  /** Absent while they are held back, which proves, even after a restart, that they were never granted it. */
  release: releaseSchema.optional(),
  /** An earlier attempt ended Unknown, so no result may say that it surely did not run. */
  unsure: z.boolean().optional(),
  /** The origin has given them this result, and must never grant them the attempt again. */
  verdict: z.enum(Object.keys(VERDICTS) as [VerdictName]).optional(),
});

/** Clusters that stand at the same point. */
export type Batch = z.infer<typeof batchSchema>;

export function isReleased(batch: Batch): batch is Batch & { release: Release } {
  return batch.release !== undefined;
}

const recordSchema = z.object({
  id: z.string().regex(/^[0-9a-f]{32}$/),
  /** The object's, so that a copy under another name is a new command. */
  name: z.string(),
  digest: z.string(),
  /** Its place among this origin's writes. */
  seq: z.int(),
  /** The deadline counts from here. */
  startedAtMs: z.number(),
  selector: z.string(),
  attempt: z.int(),
  retry: z.string().optional(),
  /** The fingerprint of what it took from its Secret, so that after a restart it sends no other. */
  content: z.string().optional(),
  /** In a rollout: how many waves have begun, and how many failures the last retry left as they were. */
  wave: z.int().optional(),
  forgiven: z.int().optional(),
  /** Every selected cluster is in one. A write is granted only to a batch whose release is stored. */
  batches: z.array(batchSchema.extend({ clusters: z.array(z.string()) })),
});

/** What the origin keeps of a run in the object's annotation, which survives a restore where a status does not. */
export type RunRecord = z.infer<typeof recordSchema>;

export function encodeRecord(record: RunRecord): string {
  const batches = record.batches.map((batch) => ({ ...batch, clusters: packNames(batch.clusters) }));
  const text = JSON.stringify({ version: VERSION, ...record, batches });
  if (text.length <= MAX_RECORD_BYTES) return text;
  const message = `the selected names take over ${MAX_RECORD_BYTES} bytes to record; split the command in two`;
  throw new InvalidCommand("TooManyClusters", message);
}

/** Throws InvalidCommand if it is damaged: to start afresh could repeat a write. */
export function decodeRecord(text: string): RunRecord {
  try {
    const value = jsonOrUndefined(text);
    if (!isRecord(value) || !Array.isArray(value.batches)) throw new Error("it is not a record");
    if (value.version !== VERSION) throw new Error("a later release wrote it");
    let roomBytes = MAX_NAMES_BYTES;
    const batches = value.batches.map((batch) => {
      const names = unpackNames(batch.clusters);
      roomBytes -= names.length;
      if (roomBytes < 0) throw new Error(`its names take over ${MAX_NAMES_BYTES} bytes`);
      return { ...batch, clusters: names === "" ? [] : names.split(",") };
    });
    return parseValue(recordSchema, { ...value, batches }, "it");
  } catch (error) {
    const message = `the run annotation cannot be read (${messageOf(error)}); delete the object and create it anew`;
    throw new InvalidCommand("UnreadableRun", message);
  }
}

/** Names with commas between them. A long list is deflated, and marked by a `~`. */
function packNames(names: readonly string[]): string {
  const plain = names.toSorted().join();
  return plain.length <= PLAIN_NAMES_BYTES ? plain : `~${deflateRawSync(plain).toString("base64")}`;
}

function unpackNames(packed: string): string {
  if (!packed.startsWith("~")) return packed;
  const options = { maxOutputLength: MAX_NAMES_BYTES };
  return inflateRawSync(Buffer.from(packed.slice(1), "base64"), options).toString();
}
