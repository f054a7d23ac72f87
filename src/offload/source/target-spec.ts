import { MULTICLUSTER_GROUP } from "../../api/cluster-summary.ts";
import { labelValueProblem } from "../../api/label-selector.ts";
import type { ClusterTarget, Target } from "../../api/target.ts";
import { nodeNameOf, shortened } from "../../api/virtual-node.ts";
import { VIRTUAL_NODE_LABELS, VIRTUAL_NODE_TAINT } from "../../api/workloads.ts";

export type AnyTarget = Target | ClusterTarget;

/** The namespaces whose pods may go there. Undefined for all. */
export function namespacesOf({ metadata, spec }: AnyTarget): string[] | undefined {
  if (metadata.namespace !== undefined) return [metadata.namespace];
  return "namespaces" in spec && spec.namespaces ? [...new Set(spec.namespaces)] : undefined;
}

export function takesNamespace(target: AnyTarget, namespace = ""): boolean {
  return namespacesOf(target)?.includes(namespace) ?? true;
}

/** A Target's own labels go on its node, for pods to choose by. Those with a meaning to Kubernetes do only for a ClusterTarget. */
export function nodeLabelsOf(target: AnyTarget): Record<string, string> {
  const { name, namespace, labels = {} } = target.metadata;
  const own = Object.entries(labels).filter(
    ([key]) => namespace === undefined || !/(^|\.)(kubernetes|k8s)\.io\//.test(key),
  );
  const shownName = labelValueProblem(name) ? shortened(name) : name;
  return {
    ...Object.fromEntries(own),
    ...VIRTUAL_NODE_LABELS,
    ...(namespace === undefined
      ? { [`${MULTICLUSTER_GROUP}/cluster-target-name`]: shownName }
      : { [`${MULTICLUSTER_GROUP}/target-name`]: shownName, [`${MULTICLUSTER_GROUP}/target-namespace`]: namespace }),
    [VIRTUAL_NODE_TAINT]: "clustercontroller",
    "kubernetes.io/hostname": nodeNameOf(target),
    "node-role.kubernetes.io/cluster": "",
    "node.kubernetes.io/exclude-from-external-load-balancers": "true",
  };
}
