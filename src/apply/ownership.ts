/** Which of an object's fields become ours before we apply it, so that those which the manifest has dropped go. */
import * as z from "zod";
import { FIELD_MANAGER } from "../kube/objects.ts";
import { shareAField, union, without } from "./field-set.ts";
import { LAST_APPLIED } from "./last-applied.ts";
import { type Fields, metadataOf, recordOf } from "./manifest.ts";
import { isSecret } from "./secret.ts";

const entrySchema = z.looseObject({
  manager: z.string().default(""),
  operation: z.string(),
  apiVersion: z.string(),
  subresource: z.string().optional(),
  fieldsV1: z.record(z.string(), z.unknown()).default({}),
});
type Entry = z.infer<typeof entrySchema>;

const ANNOTATION_FIELD = { "f:metadata": { "f:annotations": { [`f:${LAST_APPLIED}`]: {} } } };

export interface Takeover {
  /** The entries of `kubectl apply`. There are none if only our own needs mending. */
  predecessors: Entry[];
  /** All that is ours afterwards. */
  fields: Fields;
  managedFields: Entry[];
}

/** Undefined if the record of ownership is right as it stands. */
export function takeoverOf(
  live: Fields,
  manager = FIELD_MANAGER,
  succeeds: readonly string[] = [],
): Takeover | undefined {
  const entries = entriesOf(live);
  const own = entries.find((entry) => isApplyBy(manager, entry));
  const isSucceeded = (entry: Entry): boolean =>
    succeeds.some((former) => isApplyBy(former, entry)) ||
    // Helm 3 wrote its objects with updates.
    (manager !== FIELD_MANAGER && isSameManager(entry, { manager, operation: "Update" }));
  const predecessors = entries.filter((entry) => entry !== own && (isPredecessor(entry, own) || isSucceeded(entry)));
  const merged = [...(own ? [own] : []), ...predecessors];
  const [first] = merged;
  if (!first || (predecessors.length === 0 && !(isSecret(live) && "f:stringData" in first.fieldsV1))) return undefined;
  // A set means something only in its own version of the kind.
  const sets = merged.filter(({ apiVersion }) => apiVersion === first.apiVersion).map(({ fieldsV1 }) => fieldsV1);
  const fields = union(isSecret(live) ? sets.flatMap(asStored) : sets);
  const ours = { ...first, manager, operation: "Apply", fieldsV1: fields };
  return { predecessors, fields, managedFields: [ours, ...entries.filter((entry) => !merged.includes(entry))] };
}

/** Whether a conflict, in the API server's words, is with one of those whose place we take. */
export function isWithPredecessor(conflict: string, { predecessors }: Takeover): boolean {
  return predecessors.some(({ manager, operation }) => {
    const start = `conflict with ${JSON.stringify(manager)}`;
    return operation === "Apply" ? conflict === start : conflict.startsWith(`${start} using `);
  });
}

/** A dry run cannot move ownership. This turns its answer into what it would have been after the takeover. */
export function afterTakeover(answer: Fields, { predecessors, fields }: Takeover): Fields {
  const staying = entriesOf(answer).filter((entry) => !predecessors.some((other) => isSameManager(entry, other)));
  return recordOf(without(answer, fields, union(staying.map(({ fieldsV1 }) => fieldsV1))));
}

/** The fields that this manager has applied. */
export function appliedBy(manager: string, object: Fields): Fields {
  return entriesOf(object).find((entry) => isApplyBy(manager, entry))?.fieldsV1 ?? {};
}

export function entriesOf(object: Fields): Entry[] {
  return z.array(entrySchema).safeParse(metadataOf(object).managedFields).data ?? [];
}

function isPredecessor(entry: Entry, own: Entry | undefined): boolean {
  if (entry.subresource) return false;
  // As for kubectl, a client-side apply is whatever wrote its annotation.
  if (entry.operation === "Update") return shareAField(entry.fieldsV1, ANNOTATION_FIELD);
  if (isApplyBy("kubectl-last-applied", entry)) return true;
  // Whoever applies other fields beside ours shares the object on purpose.
  return isApplyBy("kubectl", entry) && (!own || shareAField(entry.fieldsV1, own.fieldsV1));
}

function isApplyBy(manager: string, entry: Entry): boolean {
  return isSameManager(entry, { manager, operation: "Apply" });
}

function isSameManager(a: Entry, b: Partial<Entry>): boolean {
  return a.manager === b.manager && a.operation === b.operation && a.subresource === b.subresource;
}

function asStored({ "f:stringData": keys, ...rest }: Fields): Fields[] {
  return keys ? [rest, { "f:data": keys }] : [rest];
}
