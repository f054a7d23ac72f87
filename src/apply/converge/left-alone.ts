/** Fields that are others' to change. An apply removes what it stops naming, so it names them with their live values. */
import { isDeepStrictEqual } from "node:util";
import type { IgnoreRule } from "../../api/delivery-spec.ts";
import { isRecord } from "../../runtime/parse.ts";
import { without } from "../field-set.ts";
import { type Fields, type ObjectRef, recordOf } from "../manifest.ts";
import { isSecret } from "../secret.ts";

export type Path = readonly string[];

export const REPLICAS: Path = ["spec", "replicas"];

export function ignoredPathsOf(ref: ObjectRef, rules: readonly IgnoreRule[]): Path[] {
  return rules
    .filter(({ kind, name = ref.name }) => kind === ref.kind && name === ref.name)
    .filter(({ namespace = ref.namespace }) => namespace === ref.namespace)
    .flatMap(({ paths }) => paths)
    .map((pointer) => (isSecret(ref) ? pointer.replace(/^\/stringData\b/, "/data") : pointer))
    .map((pointer) => pointer.split("/").slice(1))
    .map((steps) => steps.map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~")));
}

export function valueAt(value: unknown, path: Path): unknown {
  return path.reduce(childOf, value);
}

/** The manifest, such that applying it changes none of these. `applied` is the set of the fields that are ours. */
export function leavingAlone(paths: readonly Path[], manifest: Fields, live: Fields, applied: Fields): Fields {
  if (paths.length === 0) return manifest;
  const others = without(live, applied, {});
  const isOurs = (path: Path): boolean => !isDeepStrictEqual(valueAt(live, path), valueAt(others, path));
  return paths
    .filter((path) => valueAt(manifest, path) !== undefined || isOurs(path))
    .reduce((result, path) => recordOf(carried(result, live, path)), manifest);
}

function carried(wanted: unknown, live: unknown, [step, ...rest]: Path): unknown {
  if (step === undefined) return live;
  const child = childOf(wanted, step);
  if (Array.isArray(wanted)) {
    // A webhook may have put an item of its own ahead of ours.
    const { name } = recordOf(child);
    const items: unknown[] = Array.isArray(live) ? live : [];
    const twin = name === undefined ? childOf(items, step) : items.find((item) => recordOf(item).name === name);
    if (child === undefined || twin === undefined) return wanted;
    return wanted.map((item, index) => (String(index) === step ? carried(item, twin, rest) : item));
  }
  if (Array.isArray(live) || !isRecord(wanted ?? {})) return wanted;
  const value = carried(child, childOf(live, step), rest);
  const { [step]: _, ...siblings } = recordOf(wanted);
  return value === undefined ? wanted && siblings : { ...siblings, [step]: value };
}

function childOf(value: unknown, step: string): unknown {
  if (Array.isArray(value)) return /^\d+$/.test(step) ? value[Number(step)] : undefined;
  return isRecord(value) && Object.hasOwn(value, step) ? value[step] : undefined;
}
