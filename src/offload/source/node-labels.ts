/**
 * A label on a virtual node speaks to every workload: to the scheduler it is one more domain to spread over, and an
 * empty one, whatever its taints. So a label that could mean something to others goes under an alias, which only
 * those who ask for offloading read.
 */
import { MULTICLUSTER_GROUP } from "../../api/cluster-summary.ts";
import { GROUP } from "../../api/kind.ts";
import { type Labels, labelKeyProblem, labelValueProblem } from "../../api/label-selector.ts";
import type { KubeObject } from "../../api/meta.ts";
import { nodeNameOf, shortened } from "../../api/virtual-node.ts";
import { VIRTUAL_NODE_LABELS, VIRTUAL_NODE_TAINT } from "../../api/workloads.ts";

const ALIAS_DOMAIN = `target.${GROUP}`;
export const ROLE_LABEL = "node-role.kubernetes.io/cluster";
const MAX_SHARED_LABELS = 64;
/** In steps of its automaton, each of which may be taken for every character of every label. */
const MAX_REGEXP_SIZE = 5000;
const HOSTNAME = "kubernetes.io/hostname";
/** Kubernetes' own keys give a node roles and trust, but for these, which only describe it. */
const DESCRIPTIVE = /^(topology\.kubernetes\.io\/(region|zone)|node\.kubernetes\.io\/instance-type)$/;

const KEEP_AWAY = {
  "node.kubernetes.io/exclude-from-external-load-balancers": "true",
  // Or targets that are down would count as an outage of this cluster, which stops evictions from its real nodes.
  "node.kubernetes.io/exclude-disruption": "true",
  // Or Azure's node controller would look for its machine, and delete it.
  "kubernetes.azure.com/managed": "false",
};

/** The labels to put on a Target's node. `shared` are those of the target's nodes, and `isInUse` tells of the real ones here. */
export function labelsFor(target: KubeObject, shared: Labels, isInUse: (key: string) => boolean): Labels {
  const vouchedFor = target.metadata.namespace === undefined ? (target.metadata.labels ?? {}) : {};
  const marks = marksOf(target);
  const described = Object.entries({ ...shared, ...target.metadata.labels, [HOSTNAME]: nodeNameOf(target) })
    .filter(([key]) => !Object.hasOwn(marks, key) && (Object.hasOwn(vouchedFor, key) || !isOurs(key)))
    .map(([key, value]) => {
      const isAllowed = Object.hasOwn(vouchedFor, key) || !isReserved(key);
      return [isAllowed && key !== HOSTNAME && !isInUse(key) ? key : aliasOf(key), value] as const;
    })
    .filter(([key]) => !labelKeyProblem(key));
  return { ...Object.fromEntries(described), ...marks };
}

/** A node's labels, with each alias also under the key that it stands for. */
export function withTrueKeys(labels: Labels = {}): Labels {
  const revealed = Object.entries(labels).flatMap(([key, value]) => {
    const [domain = "", name] = key.split("/");
    if (name === undefined || !isWithin(domain, ALIAS_DOMAIN)) return [];
    return [[domain === ALIAS_DOMAIN ? name : `${domain.slice(0, -ALIAS_DOMAIN.length - 1)}/${name}`, value]];
  });
  return { ...Object.fromEntries(revealed), ...labels };
}

/** Those of a ClusterSummary's labels that its Target lets through. Throws if the expression cannot be used. */
export async function admitted(published: Labels, excludedRegexp: string | undefined): Promise<Labels> {
  const isExcluded = excludedRegexp ? await matcherOf(excludedRegexp) : () => false;
  const labels = Object.entries(published)
    .filter(([key, value]) => typeof value === "string" && !labelKeyProblem(key) && !labelValueProblem(value))
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .slice(0, MAX_SHARED_LABELS);
  return Object.fromEntries(labels.filter(([key, value]) => !isExcluded(`${key}=${value}`)));
}

/** Go's syntax, as in Admiralty, and linear time, since a namespace's user writes it. Few daemons need to load that. */
async function matcherOf(regexp: string): Promise<(text: string) => boolean> {
  const compiled = (await import("re2js")).RE2JS.compile(regexp);
  if (compiled.programSize() > MAX_REGEXP_SIZE) throw new Error(`it is over the limit of ${MAX_REGEXP_SIZE} steps`);
  return (text) => compiled.matcher(text).find();
}

/** What says that a node is virtual, and whose. */
export function marksOf({ metadata: { name, namespace } }: KubeObject): Labels {
  const shownName = labelValueProblem(name) ? shortened(name) : name;
  return {
    ...VIRTUAL_NODE_LABELS,
    ...(namespace === undefined
      ? { [`${MULTICLUSTER_GROUP}/cluster-target-name`]: shownName }
      : { [`${MULTICLUSTER_GROUP}/target-name`]: shownName, [`${MULTICLUSTER_GROUP}/target-namespace`]: namespace }),
    [VIRTUAL_NODE_TAINT]: "clustercontroller",
    [ROLE_LABEL]: "",
    ...KEEP_AWAY,
  };
}

/** Of this project's or Admiralty's, with which one Target could pass for another. */
export function isOurs(key: string): boolean {
  return [GROUP, MULTICLUSTER_GROUP].some((group) => isWithin(domainOf(key), group));
}

function isReserved(key: string): boolean {
  return ["kubernetes.io", "k8s.io"].some((group) => isWithin(domainOf(key), group)) && !DESCRIPTIVE.test(key);
}

function aliasOf(key: string): string {
  return key.includes("/") ? key.replace("/", `.${ALIAS_DOMAIN}/`) : `${ALIAS_DOMAIN}/${key}`;
}

function domainOf(key: string): string {
  return key.slice(0, Math.max(0, key.indexOf("/")));
}

function isWithin(domain: string, parent: string): boolean {
  return domain === parent || domain.endsWith(`.${parent}`);
}
