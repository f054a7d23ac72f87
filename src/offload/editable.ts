/** What Kubernetes lets anyone change in a pod that exists, and so all that follows a pod to its delegate. */
import { isDeepStrictEqual } from "node:util";
import type { Container, PodSpec } from "../api/workloads.ts";
import { isRecord } from "../runtime/parse.ts";
import { valuesAt } from "./files.ts";

const CONTAINER_LISTS = ["initContainers", "containers"] as const;

/** By the container's name. */
export type Images = Map<string, unknown>;

export function imagesOf(spec: PodSpec): Images {
  const containers = CONTAINER_LISTS.flatMap((list) => valuesAt(spec, list)).filter(isRecord);
  return new Map(containers.map(({ name, image }) => [String(name), image]));
}

/** A container that is not named keeps its own. */
export function withImages(spec: PodSpec, images: Images): PodSpec {
  const edited = { ...spec };
  const renewed = (container: Container): Container =>
    images.has(container?.name) ? { ...container, image: images.get(container.name) } : container;
  for (const list of CONTAINER_LISTS) if (Array.isArray(spec[list])) edited[list] = spec[list].map(renewed);
  return edited;
}

/** The spec without what can be edited. */
export function fixedPartOf(spec: PodSpec): PodSpec {
  const blanks = new Map([...imagesOf(spec).keys()].map((name) => [name, undefined]));
  return { ...withImages(spec, blanks), activeDeadlineSeconds: undefined, tolerations: undefined };
}

/** The JSON merge patch that turns one into the other. Undefined if they are alike. */
export function mergePatchOf(before: object, after: object): Record<string, unknown> | undefined {
  const [old, wanted] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  const changes = [...new Set([...old.keys(), ...wanted.keys()])].flatMap((key): [string, unknown][] => {
    const [from, to] = [old.get(key), wanted.get(key)];
    if (!isRecord(to)) return isDeepStrictEqual(from, to) ? [] : [[key, to ?? null]];
    const inner = mergePatchOf(isRecord(from) ? from : {}, to);
    return inner ? [[key, inner]] : [];
  });
  return changes.length > 0 ? Object.fromEntries(changes) : undefined;
}
