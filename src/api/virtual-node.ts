import { digestOf } from "../runtime/digest.ts";
import type { KubeObject } from "./meta.ts";

/** A node's name is also its hostname label. */
const MAX_NAME_LENGTH = 63;

/** The two prefixes differ, and a namespace has no dot, so no Target can take the node of another. */
export function nodeNameOf({ metadata: { name, namespace } }: KubeObject): string {
  return shortened(namespace === undefined ? `cluster-target-${name}` : `target-${name}.${namespace}`);
}

export function shortened(name: string): string {
  if (name.length <= MAX_NAME_LENGTH) return name;
  return `${name.slice(0, MAX_NAME_LENGTH - 17).replace(/[.-]+$/, "")}-${digestOf(name).slice(0, 16)}`;
}
