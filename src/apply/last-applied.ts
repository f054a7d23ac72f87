/** The annotation in which a client-side `kubectl apply` keeps its manifest. */
import { isDeepStrictEqual } from "node:util";
import { manifestJson } from "../api/manifests.ts";
import { isRecord, jsonOrUndefined } from "../runtime/parse.ts";
import { annotationsOf, exactFieldsOf, type Fields, metadataOf, withMetadata } from "./manifest.ts";
import { isSecret, withoutStringData } from "./secret.ts";

export const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";
/** Kubernetes' limit for all of an object's annotations. */
const MAX_ANNOTATION_BYTES = 256 * 1024;
const LIST_KEY = /([^=,[]+)=("(?:[^"\\]|\\.)*"|[^,\]]*)/g;
const LIST_STEP = /^\[(?:"(?:[^"\\]|\\.)*"|[^"\]])*\]/;

/**
 * Keeps the annotation true where there is one, so that a later `kubectl apply` removes the right fields.
 * A Secret loses it, since it would be a second copy of the data, which tools do not hide.
 */
export function withLastApplied(manifest: Fields, live: Fields): Fields {
  if (isSecret(manifest) || !(LAST_APPLIED in annotationsOf(live))) return manifest;
  if (!isRecord(metadataOf(manifest).annotations ?? {})) return manifest;
  const { [LAST_APPLIED]: _stale, ...annotations } = annotationsOf(manifest);
  const bare = withMetadata(manifest, { annotations, namespace: metadataOf(live).namespace });
  const added = { ...annotations, [LAST_APPLIED]: `${manifestJson(sorted(bare))}\n` };
  const texts = Object.entries({ ...annotationsOf(live), ...added }).flat();
  if (Buffer.byteLength(texts.join("")) > MAX_ANNOTATION_BYTES) return manifest;
  return withMetadata(manifest, { annotations: added });
}

/** Whether a field, named as in a conflict, still has the value that the annotation gives it. */
export function isAsLastApplied(field: string, live: Fields): boolean {
  const text = annotationsOf(live)[LAST_APPLIED];
  return typeof text === "string" && agreeAt(field, withoutStringData(exactFieldsOf(text)), live);
}

/** A path is like `.spec.ports[port=80,protocol="TCP"].name`, and a key in it may hold dots. */
function agreeAt(path: string, applied: unknown, live: unknown): boolean {
  if (path === "") return applied !== undefined && isDeepStrictEqual(applied, live);
  if (isRecord(applied) && isRecord(live)) {
    return Object.keys(applied).some(
      (key) => path.startsWith(`.${key}`) && agreeAt(path.slice(key.length + 1), applied[key], live[key]),
    );
  }
  const step = LIST_STEP.exec(path)?.[0];
  if (!step || !Array.isArray(applied) || !Array.isArray(live)) return false;
  const keys = [...step.matchAll(LIST_KEY)].map(([, key = "", value = ""]) => ({ key, value: jsonOrUndefined(value) }));
  // A manifest may leave out a key that has a default.
  const isIt = (item: unknown): boolean =>
    isRecord(item) && keys.every(({ key, value }) => (item[key] ?? value) === value);
  return agreeAt(path.slice(step.length), applied.find(isIt), live.find(isIt));
}

/** So that the same manifest gives the same text, in whatever order its keys arrive. */
export function sorted(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(sorted);
  if (!isRecord(value)) return value;
  const keys = Object.keys(value).sort();
  return Object.fromEntries(keys.map((key) => [key, sorted(value[key])]));
}
