/** What a daemon needs of its own cluster, by its options. A test holds the chart's RBAC to this table. */
import { ROOT } from "../../api/cluster.ts";
import { crdNameOf } from "../../api/crd.ts";
import { kindsOf } from "../../daemon/kinds.ts";
import type { DaemonOptions } from "../../daemon/options.ts";
import type { Action } from "../../kube/authorization.ts";

interface Need {
  purpose: string;
  actions: Action[];
  /** The daemon runs without it, and an administrator may have reason to withhold it. */
  optional?: boolean;
}

const OURS = "clustercontroller.io";
const ADMIRALTY = "multicluster.admiralty.io";
const FLUIDOS = "rear.fluidos.eu";
const RBAC = "rbac.authorization.k8s.io";
const ADMISSION = "admissionregistration.k8s.io";
const COORDINATION = "coordination.k8s.io";

export function needsOf(options: DaemonOptions): Need[] {
  const { name, namespace, modules, standalone, gateway, offload, commandUser } = options;
  const isRoot = name === ROOT;
  const peers = modules.has("peering") && modules.has("advertise") && modules.has("offload");
  const own = { namespace };
  const clusterID = can("get", "", "namespaces", { names: ["kube-system"] });
  const toKnowCallers = [
    can("create", "authentication.k8s.io", "tokenreviews"),
    can("create", "authorization.k8s.io", "subjectaccessreviews"),
    can("get", "", "configmaps", { namespace: "kube-system", names: ["extension-apiserver-authentication"] }),
  ].flat();

  const required: Record<string, false | (false | Action[])[]> = {
    state: options.stateDir === undefined && [can("get list create update delete", "", "secrets", own)],
    "the root": isRoot && [
      can("get list watch create update", "", "secrets", own),
      can("get create patch", "", "configmaps", own),
      can("list watch create update", OURS, "clusters"),
      can("update", OURS, "clusters/status"),
    ],
    "leader election": options.leaderElection && [
      can("get create update", COORDINATION, "leases", own),
      options.podName !== undefined && can("list watch patch", "", "pods", own),
    ],
    "--command-user": commandUser !== undefined && [can("impersonate", "", "users", { names: [commandUser] })],
    CRDs: options.installCrds && [
      can("get", "apiextensions.k8s.io", "customresourcedefinitions", { names: kindsOf(options).map(crdNameOf) }),
    ],
    commands: modules.has("commands") && [
      can("list watch create update", OURS, "clusters"),
      !isRoot && can("delete", OURS, "clusters"),
      can("update", OURS, "clusters/status"),
      can("list watch patch delete", OURS, "clustercontrollers"),
      can("patch", OURS, "clustercontrollers/status"),
      can("list create patch deletecollection", OURS, "resultslices"),
      can("get", "", "secrets", own),
    ],
    gateway: gateway !== undefined && [
      toKnowCallers,
      can("get create update", "", "configmaps", own),
      can("get create update", RBAC, "roles rolebindings", own),
    ],
    advertise: modules.has("advertise") && [
      clusterID,
      can("list watch", "", "nodes pods"),
      can("list watch create update", FLUIDOS, "advertisements"),
      can("update", FLUIDOS, "advertisements/status"),
      can("list watch create update", ADMIRALTY, "clustersummaries"),
    ],
    peering: peers && [
      can("list watch update", OURS, "peerings"),
      can("list watch", OURS, "advertisementpolicies"),
      can("update", OURS, "peerings/status advertisementpolicies/status"),
      can("patch delete", FLUIDOS, "advertisements"),
      can("create patch delete", ADMIRALTY, "sources clustertargets"),
      can("list watch", "", "serviceaccounts"),
      can("create patch delete", "", "serviceaccounts secrets", own),
      can("create", "", "serviceaccounts/token", own),
    ],
    reservations: isRoot &&
      modules.has("peering") && [
        can("list watch update", OURS, "reservations"),
        can("update", OURS, "reservations/status"),
        can("get create delete", OURS, "peerings"),
      ],
    offload: modules.has("offload") && [
      clusterID,
      can("list watch update", ADMIRALTY, "targets clustertargets"),
      can("list watch", ADMIRALTY, "sources clustersources"),
      can("update", ADMIRALTY, "targets/status clustertargets/status sources/status clustersources/status"),
      can("get list watch create update", ADMIRALTY, "clustersummaries"),
      can("get list watch create patch delete", OURS, "delegatepods"),
      can("update", OURS, "delegatepods/status"),
      can("list watch create update delete", "", "nodes"),
      can("get list watch create patch delete", "", "pods"),
      can("update", "", "nodes/status pods/status"),
      can("create", "", "pods/binding events"),
      can("get create", "", "pods/log pods/exec pods/attach pods/portforward"),
      can("get list create patch delete", "", "serviceaccounts"),
      can("get list watch create update delete", "", "configmaps secrets"),
      can("create patch delete", COORDINATION, "leases", { namespace: "kube-node-lease" }),
      can("get list watch create patch delete", RBAC, "roles rolebindings clusterrolebindings"),
      can("create patch", RBAC, "clusterroles", {
        names: ["clustercontroller:source", "clustercontroller:summary-viewer"],
      }),
      can("create patch", ADMISSION, "validatingadmissionpolicies validatingadmissionpolicybindings", {
        names: ["clustercontroller-delegates", "clustercontroller-sources"],
      }),
      !standalone && can("impersonate", "", "users"),
      offload !== undefined && toKnowCallers,
      offload !== undefined &&
        can("create patch", ADMISSION, "mutatingwebhookconfigurations", { names: ["clustercontroller-elect"] }),
    ],
  };
  const optional: typeof required = {
    "putting back deleted state": options.stateDir === undefined && [can("watch", "", "secrets", own)],
    "surviving a deleted CRD": [
      can("get", "apiextensions.k8s.io", "customresourcedefinitions", { names: kindsOf(options).map(crdNameOf) }),
      modules.has("offload") && can("create", ADMIRALTY, "targets clustertargets sources clustersources"),
      peers && can("create", OURS, "peerings advertisementpolicies"),
      isRoot && modules.has("peering") && can("create", OURS, "reservations"),
    ],
    "noticing a second daemon": !options.leaderElection && [
      can("get list watch create update", COORDINATION, "leases", own),
    ],
    Events: (isRoot || modules.has("commands")) && [can("create", "", "events")],
    "gateway users": modules.has("gateway") && [
      can("impersonate", "", "users groups"),
      can("create", RBAC, "clusterrolebindings"),
      can("bind", RBAC, "clusterroles", { names: ["cluster-admin", "view"] }),
    ],
  };
  const needs = (table: typeof required): Need[] =>
    Object.entries(table)
      .map(([purpose, rows]) => ({ purpose, actions: (rows || []).flatMap((row) => row || []) }))
      .filter(({ actions }) => actions.length > 0);
  return [...needs(required), ...needs(optional).map((need) => ({ ...need, optional: true }))];
}

/** Each verb on each resource. Both are lists with spaces between. */
function can(
  verbs: string,
  group: string,
  resources: string,
  { namespace, names }: { namespace?: string; names?: string[] } = {},
): Action[] {
  return resources.split(" ").flatMap((path) => {
    const [resource = path, subresource] = path.split("/");
    return (names ?? [undefined]).flatMap((name) =>
      verbs.split(" ").map((verb) => ({ verb, group, resource, subresource, namespace, name })),
    );
  });
}
