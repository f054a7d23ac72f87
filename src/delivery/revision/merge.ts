/**
 * Kubernetes' strategic merge, by the names of fields. It needs no cluster's schema, so a revision renders the same
 * everywhere, and a pod template in a custom resource merges as it does in a Deployment.
 */
import { type Fields, recordOf } from "../../apply/manifest.ts";
import { isRecord } from "../../runtime/parse.ts";
import { RenderError } from "./errors.ts";
import { isBuiltIn } from "./identity.ts";

const DIRECTIVE = "$patch";
const OTHER_DIRECTIVES = /^\$(retainKeys$|setElementOrder\/|deleteFromPrimitiveList\/)/;
const CONTAINERS = ["containers", "initContainers", "ephemeralContainers"];
const BY_NAME = "env volumes imagePullSecrets resourceClaims claims schedulingGates secrets webhooks matchConditions";
const MERGE_KEYS: ReadonlyMap<string, string> = new Map([
  ...[...CONTAINERS, ...BY_NAME.split(" ")].map((field): [string, string] => [field, "name"]),
  ["volumeMounts", "mountPath"],
  ["volumeDevices", "devicePath"],
  ["hostAliases", "ip"],
  ["topologySpreadConstraints", "topologyKey"],
  ["ownerReferences", "uid"],
]);

/** Whether this patch, or this item of one, takes away what it is for. */
export function deletes(patch: unknown): boolean {
  return isRecord(patch) && patch[DIRECTIVE] === "delete";
}

export function merge(object: Fields, patch: Fields): Fields {
  const mergeValue = (old: unknown, change: unknown, path: string[]): unknown => {
    if (Array.isArray(change)) return mergeList(Array.isArray(old) ? old : [], change, path);
    if (!isRecord(change)) return change;
    const { [DIRECTIVE]: directive = "merge", ...changes } = change;
    if (directive !== "merge" && directive !== "replace") refuse(`${DIRECTIVE} must be delete, replace or merge`);
    const fields = new Map(directive === "replace" ? [] : Object.entries(recordOf(old)));
    for (const [key, value] of Object.entries(changes)) {
      if (OTHER_DIRECTIVES.test(key)) refuse(`of the directives, only ${DIRECTIVE} is known`);
      if (value === null || deletes(value)) fields.delete(key);
      else fields.set(key, mergeValue(fields.get(key), value, [...path, key]));
    }
    return Object.fromEntries(fields);
  };

  const mergeList = (old: unknown[], changes: unknown[], path: string[]): unknown[] => {
    const items = changes.filter((item) => !isReplaceMark(item));
    const merged = items.length < changes.length ? [] : [...old];
    if (path.join(".") === "metadata.finalizers") return [...new Set([...merged, ...items])];
    const key = mergeKeyAt(object, path);
    if (key === undefined || items.some((item) => recordOf(item)[key] === undefined)) {
      if (key !== undefined && isBuiltIn(object)) refuse(`each item of ${path.join(".")} needs its ${key}`);
      if (items.some(deletes)) refuse(`the items of ${path.join(".")} have no key to delete by; give the whole list`);
      return items;
    }
    for (const item of items.map(recordOf)) {
      const index = merged.findIndex((other) => isSameItem(recordOf(other), item, key));
      // What is new goes last, where an environment variable can refer to those that were there.
      if (!deletes(item)) merged[index < 0 ? merged.length : index] = mergeValue(merged[index], item, path);
      else if (index >= 0) merged.splice(index, 1);
    }
    return merged;
  };

  return recordOf(mergeValue(object, patch, []));
}

function mergeKeyAt({ kind }: Fields, path: readonly string[]): string | undefined {
  const field = path.at(-1) ?? "";
  if (field !== "ports") return MERGE_KEYS.get(field);
  if (CONTAINERS.includes(path.at(-2) ?? "")) return "containerPort";
  return kind === "Service" ? "port" : undefined;
}

/** One port may be there for both TCP and UDP. */
function isSameItem(old: Fields, change: Fields, key: string): boolean {
  return old[key] === change[key] && (change.protocol === undefined || change.protocol === (old.protocol ?? "TCP"));
}

function isReplaceMark(item: unknown): boolean {
  return isRecord(item) && item[DIRECTIVE] === "replace" && Object.keys(item).length === 1;
}

function refuse(problem: string): never {
  throw new RenderError("BadPatch", problem);
}
