/** Sets of fields, in the form that `managedFields` has: a tree of `f:name`, `k:{keys}`, `v:value` and `.`. */
import { isDeepStrictEqual } from "node:util";
import { isRecord, jsonOrUndefined } from "../runtime/parse.ts";
import { type Fields, recordOf } from "./manifest.ts";

export function union(sets: readonly Fields[]): Fields {
  const steps = [...new Set(sets.flatMap(Object.keys))];
  return Object.fromEntries(
    steps.map((step) => {
      const children = sets.map((set) => set[step]).filter(isRecord);
      const merged = union(children);
      // An empty node stands for the field itself, which beside children is written as a dot.
      return [step, children.some(isLeaf) && !isLeaf(merged) ? { ".": {}, ...merged } : merged];
    }),
  );
}

/** Whoever names an item of a list owns the fields that identify it, so those `keys` do not count. */
export function shareAField(a: Fields, b: Fields, keys: Fields = {}): boolean {
  return Object.entries(a).some(([step, child]) => {
    const other = b[step];
    if (step === "." || Object.hasOwn(keys, step.slice(2)) || !isRecord(child) || !isRecord(other)) return false;
    if (step.startsWith("k:")) return shareAField(child, other, recordOf(jsonOrUndefined(step.slice(2))));
    return (isLeaf(child) && isLeaf(other)) || shareAField(child, other);
  });
}

/** What is left of a value once the fields in `dropped` are gone, except those in `kept`. */
export function without(value: unknown, dropped: Fields, kept: Fields): unknown {
  const remains = (step: string | undefined, child: unknown): unknown[] => {
    const below = step === undefined ? undefined : dropped[step];
    if (step === undefined || !isRecord(below)) return [child];
    if (!(step in kept) && (isLeaf(below) || "." in below)) return [];
    return [without(child, below, recordOf(kept[step]))];
  };
  if (Array.isArray(value)) {
    const steps = Object.keys(dropped).map((step) => ({ step, key: jsonOrUndefined(step.slice(2)) }));
    const stepOf = (item: unknown): string | undefined =>
      steps.find(({ step, key }) =>
        step.startsWith("k:")
          ? Object.entries(recordOf(key)).every(([name, part]) => recordOf(item)[name] === part)
          : step.startsWith("v:") && isDeepStrictEqual(key, item),
      )?.step;
    return value.flatMap((item) => remains(stepOf(item), item));
  }
  if (!isRecord(value)) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([name, child]) => remains(`f:${name}`, child).map((rest) => [name, rest])),
  );
}

function isLeaf(set: Fields): boolean {
  return Object.keys(set).length === 0;
}
