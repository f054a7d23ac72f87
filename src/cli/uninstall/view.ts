import { keyOf } from "../../kube/informer.ts";
import { nameList } from "../../views/names.ts";
import type { Found } from "./inventory.ts";
import type { Plan } from "./plan.ts";

const NAMES_SHOWN = 3;

/** An object in the daemon's namespace is shown by its name alone. */
export function planLines({ steps, kept }: Plan, namespace: string): string[] {
  const nameOf = ({ object }: Found): string =>
    object.metadata.namespace === namespace ? object.metadata.name : keyOf(object);
  const sections = [
    ...steps.map(({ what, found }) => ({ heading: `Remove ${what}`, found })),
    ...kept.map(({ why, found }) => ({ heading: `Keep, ${why}`, found })),
  ];
  const width = Math.max(0, ...sections.flatMap(({ found }) => kindsOf(found).map((kind) => kind.length)));
  return sections.flatMap(({ heading, found }) => [
    "",
    heading,
    ...kindsOf(found).map((kind) => {
      const names = found.filter(({ resource }) => resource.kind === kind).map(nameOf);
      return `  ${kind.padEnd(width)}  ${nameList(names, NAMES_SHOWN)}`;
    }),
  ]);
}

/** Names only: the objects themselves hold keys and tokens. */
export function planData({ steps, kept }: Plan): object {
  return {
    remove: steps.flatMap(({ action, found }) =>
      found.map((one) => ({ ...referenceTo(one), action: action === "release" ? "removeFinalizer" : "delete" })),
    ),
    keep: kept.flatMap(({ why, found }) => found.map((one) => ({ ...referenceTo(one), why }))),
  };
}

export function referenceTo({ resource: { apiVersion, kind }, object: { metadata } }: Found): object {
  return { apiVersion, kind, ...(metadata.namespace && { namespace: metadata.namespace }), name: metadata.name };
}

function kindsOf(found: readonly Found[]): string[] {
  return [...new Set(found.map(({ resource }) => resource.kind))];
}
