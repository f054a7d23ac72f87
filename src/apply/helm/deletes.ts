/** Helm knows none of our guards, so it deletes only hooks and its own records. The converger prunes the rest. */
import { groupOf } from "../../api/crd.ts";
import { resourceAt } from "../../api/resource-url.ts";
import type { Api } from "../converge/api.ts";
import { mayPrune } from "../converge/guards.ts";
import { Kinds } from "../converge/kinds.ts";
import { ownersOf } from "../converge/marks.ts";
import { fieldsOf, type ObjectRef, refOf } from "../manifest.ts";
import { objectsIn } from "./documents.ts";
import type { Answer } from "./gate.ts";
import type { Content } from "./history.ts";
import type { ReleaseName } from "./ports.ts";

/** Helm goes on as if the object were gone. */
export const SPARED: Answer = {
  status: 404,
  body: JSON.stringify({ kind: "Status", apiVersion: "v1", status: "Failure", reason: "NotFound", code: 404 }),
};

export function isRecordOf({ name: release }: ReleaseName, path: string): boolean {
  const { group, plural, name } = resourceAt(path) ?? {};
  return group === "" && plural === "secrets" && (name?.startsWith(`sh.helm.release.v1.${release}.v`) ?? true);
}

export async function hooksIn({ hooks }: Content): Promise<ObjectRef[]> {
  const objects = await objectsIn((hooks ?? []).map(({ manifest }) => `---\n${manifest}\n`).join(""));
  return objects.map((json) => refOf(fieldsOf(json)));
}

/** Whether a path is a hook's, and not that of something guarded that a delivery has under the same name. */
export async function isDisposableHook(
  api: Api,
  hooks: readonly ObjectRef[],
  release: ReleaseName,
  path: string,
): Promise<boolean> {
  const { group, plural, name } = resourceAt(path) ?? {};
  for (const hook of hooks.filter((one) => one.name === name && groupOf(one) === group)) {
    const served = await new Kinds(api).find(hook);
    if (!served || served.name !== plural) continue;
    if (served.namespaced && namespaceIn(path) !== (hook.namespace ?? release.namespace)) continue;
    const live = await api.read(path);
    return !live || ownersOf(live).length === 0 || mayPrune(live);
  }
  return false;
}

export function namespaceIn(path: string): string | undefined {
  return /^\/(?:api\/v1|apis\/[^/]+\/[^/]+)\/namespaces\/([^/?]+)\/[^/?]/.exec(path)?.[1];
}
