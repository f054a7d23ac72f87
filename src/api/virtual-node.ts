import { digestOf } from "../runtime/digest.ts";
import type { KubeObject } from "./meta.ts";

/** A node's name must fit in a label. */
const MAX_NAME_LENGTH = 63;

/** The two prefixes differ, and a namespace has no dot, so no Target can take the node of another. */
export function nodeNameOf({ metadata: { name, namespace } }: KubeObject): string {
  return shortened(namespace === undefined ? `cluster-target-${name}` : `target-${name}.${namespace}`);
}

/** Whether a Target's node could have this name. */
export function mayBeVirtual(nodeName: string): boolean {
  return /^(cluster-)?target-/.test(nodeName);
}

export function shortened(name: string): string {
  if (name.length <= MAX_NAME_LENGTH) return name;
  return `${name.slice(0, MAX_NAME_LENGTH - 17).replace(/[.-]+$/, "")}-${digestOf(name).slice(0, 16)}`;
}
