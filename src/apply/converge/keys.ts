import { groupOf } from "../../api/crd.ts";
import type { ObjectKey } from "./ports.ts";

export interface Named {
  apiVersion: string;
  kind: string;
  namespace?: string | undefined;
  name: string;
}

export function keyOf(object: Named): ObjectKey {
  return `${groupKindOf(object)}/${object.namespace ?? ""}/${object.name}`;
}

/** Such as `apps/Deployment`, or `/Pod`. */
export function groupKindOf(object: Pick<Named, "apiVersion" | "kind">): string {
  return `${groupOf(object)}/${object.kind}`;
}

export function partsOf(key: ObjectKey): { groupKind: string; namespace: string } {
  const [group, kind, namespace = ""] = key.split("/");
  return { groupKind: `${group}/${kind}`, namespace };
}
