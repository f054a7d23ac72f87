import { isDeepStrictEqual } from "node:util";
import { DNS_LABEL } from "../../api/cluster.ts";
import { MULTICLUSTER_GROUP } from "../../api/cluster-summary.ts";
import { DELEGATE_LABEL, type PodTemplate } from "../../api/delegate-pod.ts";
import { GROUP } from "../../api/kind.ts";
import { LAST_APPLIED_ANNOTATION } from "../../api/meta.ts";
import { SCHEDULER_NAME, SPEC_CONSTRAINTS_ANNOTATION } from "../../api/target.ts";
import { type Pod, type PodSpec, VIRTUAL_NODE_TAINT } from "../../api/workloads.ts";
import { digestOf } from "../../runtime/digest.ts";
import { isRecord } from "../../runtime/parse.ts";
import { type Images, withImages } from "../editable.ts";
import { valuesAt } from "../files.ts";
import { downwardAnnotations, redirectDownwardApi } from "./downward-api.ts";

/** What the source cluster decided or filled in, and the target must do for itself. */
const LEFT_BEHIND = [
  "nodeName",
  "schedulerName",
  "priority",
  "preemptionPolicy",
  "overhead",
  "ephemeralContainers",
  "readinessGates",
  "schedulingGates",
];
const CONSTRAINTS = ["nodeSelector", "affinity", "tolerations", "topologySpreadConstraints"];
const TOKEN_VOLUME = /^kube-api-access-/;
const SELECTING_PODS = [
  "topologySpreadConstraints",
  ...["podAffinity", "podAntiAffinity"].flatMap((kind) => [
    `affinity.${kind}.requiredDuringSchedulingIgnoredDuringExecution`,
    `affinity.${kind}.preferredDuringSchedulingIgnoredDuringExecution.podAffinityTerm`,
  ]),
];

export function isElected(pod: Pod): boolean {
  return pod.spec.schedulerName === SCHEDULER_NAME;
}

/** It is the same after a restart, so a second try cannot make a second delegate. It fits in a label. */
export function delegateNameOf({ metadata: { name, uid } }: Pod, node: string): string {
  return `${name.slice(0, 52).replace(/[.-]+$/, "")}-${digestOf(`${uid}/${node}`).slice(0, 10)}`;
}

/** Why this pod is never offloaded, if it is not. */
export function neverOffloaded(pod: Pod): string | undefined {
  if (pod.metadata.ownerReferences?.some(({ kind }) => kind === "DaemonSet"))
    return "a DaemonSet's pods are not offloaded";
  if (pod.metadata.labels?.[DELEGATE_LABEL]) return "a delegate is not offloaded again";
  const tolerates = valuesAt(pod.spec, "tolerations")
    .filter(isRecord)
    .some(({ key, operator }) => (key ? key === VIRTUAL_NODE_TAINT : operator === "Exists"));
  return isElected(pod) || tolerates
    ? undefined
    : `it is not elected, and does not tolerate the taint ${VIRTUAL_NODE_TAINT}`;
}

/** What ties the pod to this cluster, if anything does. */
export function anchorOf({ spec }: Pod): string | undefined {
  const [claim] = valuesAt(spec, "volumes.persistentVolumeClaim.claimName");
  const anchors: [field: string, what: string][] = [
    ["volumes.persistentVolumeClaim", `the PersistentVolumeClaim ${claim}`],
    ["volumes.ephemeral", "an ephemeral volume's PersistentVolumeClaim"],
    ["resourceClaims", "a ResourceClaim"],
  ];
  const [field, what] = anchors.find(([path]) => valuesAt(spec, path).length > 0) ?? [];
  return field && `${what} cannot move to another cluster (spec.${field})`;
}

/** The pod as its target should run it. */
export function templateOf(
  pod: Pod,
  { isLocal, nodeLabels }: { isLocal: boolean; nodeLabels: Record<string, string> },
): PodTemplate {
  const { name, labels } = pod.metadata;
  const spec = structuredClone(pod.spec);
  for (const field of LEFT_BEHIND) delete spec[field];
  if (constrainsVirtualNodes(pod)) for (const field of CONSTRAINTS) delete spec[field];
  if (!isLocal) {
    delete spec.priorityClassName;
    dropTokenVolume(spec);
  }
  if (!isElected(pod)) dropChoiceOfNode(spec, nodeLabels);
  dropMergedLabelKeys(spec);
  redirectDownwardApi(spec);
  // A kubelet cuts a long name in the same way.
  const hostname = name.slice(0, 63).replace(/[.-]+$/, "");
  if (!spec.hostname && DNS_LABEL.test(hostname)) spec.hostname = hostname;
  return { labels, annotations: annotationsFor(pod, spec), spec };
}

/** The template that was sent, with the pod's later edits. The rest stays, however this release would have written it. */
export function editedTemplate(pod: Pod, sent: PodTemplate, images: Images): PodTemplate {
  const { activeDeadlineSeconds } = pod.spec;
  const { tolerations } = constrainsVirtualNodes(pod) ? sent.spec : pod.spec;
  const spec = { ...withImages(sent.spec, images), activeDeadlineSeconds, tolerations };
  return { labels: pod.metadata.labels, annotations: annotationsFor(pod, spec), spec };
}

/** The fields that have changed since the template was sent, and that no edit carries. */
export function editsLeftBehind({ spec }: Pod, sent: PodTemplate): string[] {
  return ["ephemeralContainers", "resources", "containers.resources", "initContainers.resources"]
    .filter((path) => !isDeepStrictEqual(valuesAt(spec, path), valuesAt(sent.spec, path)))
    .map((path) => `spec.${path}`);
}

/** Its spec's constraints then choose among the virtual nodes, and mean nothing among the target's. */
function constrainsVirtualNodes(pod: Pod): boolean {
  return isElected(pod) && pod.metadata.annotations?.[SPEC_CONSTRAINTS_ANNOTATION] !== undefined;
}

function annotationsFor(pod: Pod, spec: PodSpec): Record<string, string> {
  const isOurs = (key: string): boolean =>
    [GROUP, MULTICLUSTER_GROUP].includes(key.split("/")[0] ?? "") || key === LAST_APPLIED_ANNOTATION;
  const theirs = Object.entries(pod.metadata.annotations ?? {}).filter(([key]) => !isOurs(key));
  return { ...Object.fromEntries(theirs), ...downwardAnnotations(pod, spec) };
}

/** This API server has merged them into their selectors. The target's would do so again, and refuse the result. */
function dropMergedLabelKeys(spec: PodSpec): void {
  for (const term of SELECTING_PODS.flatMap((path) => valuesAt(spec, path)).filter(isRecord)) {
    const merged = valuesAt(term, "labelSelector.matchExpressions.key");
    for (const field of ["matchLabelKeys", "mismatchLabelKeys"]) {
      const left = valuesAt(term, field).filter((key) => !merged.includes(key));
      if (left.length > 0) term[field] = left;
      else delete term[field];
    }
  }
}

/** Admission added it for this cluster's API server. */
function dropTokenVolume(spec: PodSpec): void {
  const others = (holder: unknown, list: string): unknown[] =>
    valuesAt(holder, list).filter((item) => !(isRecord(item) && TOKEN_VOLUME.test(String(item.name))));
  spec.volumes = others(spec, "volumes");
  for (const container of [...spec.containers, ...(spec.initContainers ?? [])])
    container.volumeMounts = others(container, "volumeMounts");
}

/** Another scheduler has used these to choose the virtual node. No node in the target would meet them. */
function dropChoiceOfNode(spec: PodSpec, nodeLabels: Record<string, string>): void {
  const selector = Object.entries(isRecord(spec.nodeSelector) ? spec.nodeSelector : {});
  spec.nodeSelector = Object.fromEntries(selector.filter(([key]) => !Object.hasOwn(nodeLabels, key)));
  if (isRecord(spec.affinity)) delete spec.affinity.nodeAffinity;
}
