import { DELEGATE_LABEL, type DelegatePod, delegatePods } from "../../api/delegate-pod.ts";
import type { ObjectMeta } from "../../api/meta.ts";
import { PEER_LABEL } from "../../api/peering.ts";
import type { Allowance } from "../../api/source.ts";
import { type Pod, type PodSpec, VIRTUAL_NODE_LABELS } from "../../api/workloads.ts";
import { digestOf } from "../../runtime/digest.ts";
import { isRecord } from "../../runtime/parse.ts";
import { type FileKind, fileReferences, valuesAt } from "../files.ts";
import { baselineViolations } from "./pod-security.ts";

/** Any other could reach this cluster's storage, or name one of its Secrets. hostPath is for Pod Security to judge. */
const VOLUMES = new Set(["name", "emptyDir", "configMap", "secret", "downwardAPI", "projected", "hostPath", "image"]);
const PROJECTIONS = new Set(["configMap", "secret", "downwardAPI", "serviceAccountToken"]);
const NEVER_SET = [
  "nodeName",
  "priorityClassName",
  "priority",
  "resourceClaims",
  "ephemeralContainers",
  "schedulerName",
];

/**
 * A source's right to exec is by name, and outlasts its pod for a moment, or for as long as the daemon is down. So it
 * may not hold a name that one of this cluster's own pods could come to have, such as a StatefulSet's.
 */
const DELEGATE_NAME = /-[0-9a-f]{10}$/;

/** The delegate may not run here. */
export class Refusal extends Error {}

export function isSystemNamespace(namespace: string, daemonNamespace: string): boolean {
  return namespace.startsWith("kube-") || namespace === daemonNamespace;
}

/** What marks an object as made for this delegate. Having a controller also keeps this cluster's own from adopting it. */
export function ownedBy({ metadata: { name, namespace, uid = "" } }: DelegatePod): Omit<ObjectMeta, "name"> {
  const { apiVersion, kind } = delegatePods;
  return {
    namespace,
    labels: { [DELEGATE_LABEL]: name },
    ownerReferences: [{ apiVersion, kind, name, uid, controller: true }],
  };
}

/** It holds the delegate's UID, so no source can arrange for it to be the name of something that is here already. */
export function copyName({ metadata }: DelegatePod, kind: FileKind, name: string): string {
  return `${metadata.name}-${digestOf(`${metadata.uid}/${kind}/${name}`).slice(0, 12)}`;
}

/**
 * The pod to create for a delegate. Throws a Refusal that names what is not allowed.
 * There is no allowance for this cluster's own pods, which its admission has passed already.
 */
export function podFor(delegate: DelegatePod, allowance: Allowance | "local"): Pod {
  const { annotations } = delegate.spec.template;
  const { [PEER_LABEL]: _claimed, ...labels } = delegate.spec.template.labels ?? {};
  if (allowance !== "local" && allowance.peer) labels[PEER_LABEL] = allowance.peer;
  const spec = structuredClone(delegate.spec.template.spec);
  if (allowance !== "local") {
    confine(delegate, allowance);
    chooseServiceAccount(spec, allowance);
    for (const { kind, name, rename } of fileReferences(spec)) {
      if (!delegate.spec.files?.[kind].includes(name)) {
        throw new Refusal(
          `it uses the ${kind === "secrets" ? "Secret" : "ConfigMap"} ${name}, which did not come with it`,
        );
      }
      rename(copyName(delegate, kind, name));
    }
  }
  keepOffVirtualNodes(spec);
  const owned = ownedBy(delegate);
  return {
    metadata: { ...owned, name: delegate.metadata.name, labels: { ...labels, ...owned.labels }, annotations },
    spec,
  };
}

function confine({ metadata, spec: { template } }: DelegatePod, { podSecurity }: Allowance): void {
  if (!DELEGATE_NAME.test(metadata.name)) throw new Refusal("its name must end in a dash and ten hexadecimal digits");
  const set = NEVER_SET.filter((field) => valuesAt(template.spec, field).length > 0);
  if (set.length > 0) throw new Refusal(`a delegate may not set ${set.join(", ")}`);
  const keysAt = (path: string): string[] => valuesAt(template.spec, path).filter(isRecord).flatMap(Object.keys);
  const volumes = [
    ...keysAt("volumes").filter((type) => !VOLUMES.has(type)),
    ...keysAt("volumes.projected.sources").filter((type) => !PROJECTIONS.has(type)),
  ];
  if (volumes.length > 0) throw new Refusal(`a delegate may not have a volume of type ${volumes.join(", ")}`);
  const violations = podSecurity === "privileged" ? [] : baselineViolations(template);
  if (violations.length > 0) {
    throw new Refusal(
      `it breaks Pod Security baseline by ${violations.join(", ")}; the Source's allow.podSecurity can permit that`,
    );
  }
}

function chooseServiceAccount(spec: PodSpec, { serviceAccounts = [] }: Allowance): void {
  const wanted = spec.serviceAccountName || "default";
  if (typeof wanted !== "string") throw new Refusal("its serviceAccountName is not a string");
  delete spec.serviceAccount;
  if (serviceAccounts.includes(wanted)) return;
  if (valuesAt(spec, "volumes.projected.sources.serviceAccountToken").length > 0) {
    throw new Refusal(
      `it asks for a token of the service account ${wanted}, which the Source's allow.serviceAccounts does not list`,
    );
  }
  Object.assign(spec, { serviceAccountName: "default", automountServiceAccountToken: false });
}

/** A delegate is never passed on, even one that tolerates every taint. */
function keepOffVirtualNodes(spec: PodSpec): void {
  const field = "requiredDuringSchedulingIgnoredDuringExecution";
  const real = { key: "type", operator: "NotIn", values: [VIRTUAL_NODE_LABELS.type] };
  const affinity = isRecord(spec.affinity) ? spec.affinity : {};
  const nodeAffinity = isRecord(affinity.nodeAffinity) ? affinity.nodeAffinity : {};
  const terms = valuesAt(nodeAffinity, `${field}.nodeSelectorTerms`).filter(isRecord);
  const nodeSelectorTerms = (terms.length > 0 ? terms : [{}]).map((term) => ({
    ...term,
    matchExpressions: [...valuesAt(term, "matchExpressions"), real],
  }));
  spec.affinity = { ...affinity, nodeAffinity: { ...nodeAffinity, [field]: { nodeSelectorTerms } } };
}
