/** In which fields an object is not as an apply would leave it. Nothing here gives a value. */
import { isDeepStrictEqual } from "node:util";
import { isRecord, jsonOrUndefined } from "../../runtime/parse.ts";
import { isSameObject } from "../compare.ts";
import { union } from "../field-set.ts";
import { LAST_APPLIED } from "../last-applied.ts";
import { annotationsOf, type Fields, recordOf, withMetadata } from "../manifest.ts";
import { appliedBy, entriesOf } from "../ownership.ts";
import { valueAt } from "./left-alone.ts";

const NAMED_FIELDS = 5;

export interface Drift {
  /** Such as `spec.template.spec.containers[web].image`. */
  fields: string[];
  /** The other managers that have those fields now. */
  writers: string[];
}

/** Apart from bookkeeping, of which kubectl's annotation is a part. */
export function isUnchanged(live: Fields, after: Fields): boolean {
  return isSameObject(bare(live), bare(after));
}

/** Only in the fields that `manager` applies, since a webhook may stamp others anew on every write. */
export function driftOf(live: Fields, after: Fields, manager: string): Drift {
  const { "f:status": _, ...ours } = union([appliedBy(manager, live), appliedBy(manager, after)]);
  const paths = differences(bare(live), bare(after), ours, []);
  const writers = entriesOf(live)
    .filter((by) => by.manager !== manager && paths.some((path) => valueAt(by.fieldsV1, path) !== undefined))
    .map((by) => by.manager);
  return { fields: paths.map(nameOf), writers: [...new Set(writers)].sort() };
}

/** The manifest's fields that the object does not have to the letter. For where the API server will not compare. */
export function literalDifferences(wanted: unknown, live: unknown, path = ""): string[] {
  if (Array.isArray(wanted) && Array.isArray(live) && wanted.length === live.length) {
    return wanted.flatMap((item, index) => literalDifferences(item, live[index], `${path}[${index}]`));
  }
  if (!isRecord(wanted)) return wanted === null || isDeepStrictEqual(wanted, live) ? [] : [path];
  return Object.entries(wanted).flatMap(([name, field]) =>
    literalDifferences(field, recordOf(live)[name], path ? `${path}.${name}` : name),
  );
}

export function listed(fields: readonly string[]): string {
  const more = fields.length > NAMED_FIELDS ? ` and ${fields.length - NAMED_FIELDS} more` : "";
  return fields.slice(0, NAMED_FIELDS).join(", ") + more;
}

function differences(before: unknown, after: unknown, set: Fields, path: string[]): string[][] {
  if (isDeepStrictEqual(before, after)) return [];
  const steps = Object.keys(set).filter((step) => step !== ".");
  if (path.length > 0 && steps.length === 0) return [path];
  const isItem = path.length > 0 && !path.at(-1)?.startsWith("f:");
  if (isItem && (before === undefined || after === undefined)) return [path];
  const found = steps.flatMap((step) =>
    differences(childAt(before, step), childAt(after, step), recordOf(set[step]), [...path, step]),
  );
  if (found.length > 0 || !Array.isArray(before) || !Array.isArray(after)) return found;
  const orderIn = (list: unknown[]): string[] =>
    steps.toSorted((a, b) => list.indexOf(childAt(list, a)) - list.indexOf(childAt(list, b)));
  return isDeepStrictEqual(orderIn(before), orderIn(after)) ? [] : [path];
}

function childAt(value: unknown, step: string): unknown {
  if (step.startsWith("f:")) return valueAt(value, [step.slice(2)]);
  if (!Array.isArray(value)) return undefined;
  const key = jsonOrUndefined(step.slice(2));
  if (step.startsWith("v:")) return value.find((item) => isDeepStrictEqual(item, key));
  const parts = Object.entries(recordOf(key));
  return value.find((item) => parts.every(([name, part]) => (recordOf(item)[name] ?? part) === part));
}

function nameOf(path: string[]): string {
  const words = path.map((step) => {
    if (step.startsWith("f:")) return `.${step.slice(2)}`;
    return `[${Object.values(recordOf(jsonOrUndefined(step.slice(2)))).join(",")}]`;
  });
  return words.join("").slice(1);
}

function bare(object: Fields): Fields {
  const { [LAST_APPLIED]: _, ...annotations } = annotationsOf(object);
  return withMetadata(object, { annotations });
}
