import { expect, test } from "vitest";
import { DELEGATE_LABEL } from "../../../src/api/delegate-pod.ts";
import { labelValueProblem } from "../../../src/api/label-selector.ts";
import { ELECT_ANNOTATION, SCHEDULER_NAME, SPEC_CONSTRAINTS_ANNOTATION } from "../../../src/api/target.ts";
import { VIRTUAL_NODE_TAINT } from "../../../src/api/workloads.ts";
import { CANDIDATE_ANNOTATION } from "../../../src/offload/source/source-pods.ts";
import {
  anchorOf,
  delegateNameOf,
  editedTemplate,
  editsLeftBehind,
  neverOffloaded,
  templateOf,
} from "../../../src/offload/source/template.ts";

const podOf = (spec = {}, metadata = {}) => ({
  metadata: { name: "web", uid: "1", ...metadata },
  spec: { containers: [{ name: "main" }], schedulerName: SCHEDULER_NAME, ...spec },
});
const remote = { isLocal: false, nodeLabels: { city: "paris" } };
const unelected = { schedulerName: "default-scheduler" };

test.for(["web", "a".repeat(253), `${"a".repeat(51)}.b`, `${"a".repeat(50)}--b`])(
  "the delegate of %s has a name that fits a label",
  (name) => {
    const delegate = delegateNameOf(podOf({}, { name }), "node");
    expect(labelValueProblem(delegate)).toBeUndefined();
    expect(delegate).toMatch(/[a-z]-[0-9a-f]{10}$/);
  },
);

test("a delegate's name depends on the pod's UID and the node, and is otherwise the same", () => {
  const names = [
    ["1", "a"],
    ["1", "a"],
    ["2", "a"],
    ["1", "b"],
  ].map(([uid, node]) => delegateNameOf(podOf({}, { uid }), node));
  expect(names.map((name) => names.indexOf(name))).toEqual([0, 0, 2, 3]);
});

test.for([
  ["a DaemonSet's pod", podOf({}, { ownerReferences: [{ kind: "DaemonSet" }] }), /DaemonSet/],
  ["a delegate", podOf({}, { labels: { [DELEGATE_LABEL]: "web" } }), /not offloaded again/],
  [
    "a pod that did not ask",
    podOf({ ...unelected, tolerations: [{ key: "spot", operator: "Exists" }] }),
    /not elected/,
  ],
])("%s is never offloaded", ([, pod, reason]) => expect(neverOffloaded(pod)).toMatch(reason));

test.for([
  ["is elected", {}],
  [
    "tolerates the virtual nodes' taint",
    { ...unelected, tolerations: [{ key: VIRTUAL_NODE_TAINT, operator: "Exists" }] },
  ],
  ["tolerates everything", { ...unelected, tolerations: [{ operator: "Exists" }] }],
])("a pod that %s may be offloaded", ([, spec]) => expect(neverOffloaded(podOf(spec))).toBeUndefined());

test.for([
  [{ volumes: [{ emptyDir: {} }, { persistentVolumeClaim: { claimName: "rows" } }] }, expect.stringContaining("rows")],
  [{ volumes: [{ ephemeral: {} }] }, expect.stringContaining("ephemeral")],
  [{ resourceClaims: [{ name: "gpu" }] }, expect.stringContaining("ResourceClaim")],
  [{ volumes: [{ emptyDir: {} }] }, undefined],
])("only claims tie a pod to its cluster: %j", ([spec, anchor]) => expect(anchorOf(podOf(spec))).toEqual(anchor));

test.for([
  ["nodeName", "a"],
  ["schedulerName", SCHEDULER_NAME],
  ["priority", 5],
  ["priorityClassName", "high"],
  ["overhead", { cpu: "1" }],
  ["ephemeralContainers", [{ name: "debug" }]],
  ["readinessGates", [{ conditionType: "a" }]],
])("%s stays behind", ([field, value]) => {
  expect(templateOf(podOf({ [field]: value }), remote).spec).not.toHaveProperty(field);
});

test("the source's token and priority class go only to a delegate in the same cluster, and the pod is not changed", () => {
  const mounts = [{ name: "kube-api-access-x" }, { name: "data" }];
  const using = (list) => ({
    volumes: list,
    containers: [{ name: "main", volumeMounts: list }],
    initContainers: [{ name: "first", volumeMounts: list }],
  });
  const spec = { ...using(mounts), priorityClassName: "high" };
  const pod = podOf(structuredClone(spec));
  expect(templateOf(pod, remote).spec).toMatchObject(using([{ name: "data" }]));
  expect(templateOf(pod, { ...remote, isLocal: true }).spec).toMatchObject(spec);
  expect(pod).toEqual(podOf(spec));
});

test("an elected pod's choice of node goes along, but not what another scheduler chose the virtual node by", () => {
  const choice = { nodeSelector: { city: "paris", disk: "ssd" }, affinity: { nodeAffinity: {}, podAffinity: {} } };
  expect(templateOf(podOf(choice), remote).spec).toMatchObject(choice);
  const { nodeSelector, affinity } = templateOf(podOf({ ...choice, ...unelected }), remote).spec;
  expect([nodeSelector, affinity]).toEqual([{ disk: "ssd" }, { podAffinity: {} }]);
});

test.for([
  ["web", undefined, "web"],
  ["web", "db-0", "db-0"],
  ["web.v2", undefined, undefined],
  [`${"a".repeat(62)}-b`, undefined, "a".repeat(62)],
])("the pod %s with hostname %s has a delegate with hostname %s", ([name, hostname, expected]) => {
  expect(templateOf(podOf({ hostname }, { name }), remote).spec.hostname).toBe(expected);
});

test("labels and the user's annotations go along, and those that would elect it again do not", () => {
  const annotations = { [ELECT_ANNOTATION]: "", [CANDIDATE_ANNOTATION]: "a", team: "red" };
  const template = templateOf(podOf({}, { labels: { app: "web" }, annotations }), remote);
  expect([template.labels, template.annotations]).toEqual([{ app: "web" }, { team: "red" }]);
});

test.for([
  ["metadata.name", "web"],
  ["metadata.uid", "1"],
  ["metadata.labels", 'app="shop"\ntier=""'],
  ["spec.serviceAccountName", "robot"],
])("%s is the pod's own, in variables and volumes", ([fieldPath, value]) => {
  const items = () => [{ fieldRef: { fieldPath } }];
  const reading = () => [{ name: "main", env: [{ valueFrom: items()[0] }] }];
  const volumes = [
    { downwardAPI: { items: items() } },
    { projected: { sources: [{ downwardAPI: { items: items() } }] } },
  ];
  const own = { containers: reading(), initContainers: reading(), volumes, serviceAccountName: "robot" };
  const { spec, annotations } = templateOf(podOf(own, { labels: { tier: "", app: "shop" } }), remote);
  const read = [...JSON.stringify(spec).matchAll(/"fieldPath":"metadata.annotations\['(.*?)'\]"/g)];
  expect(read.map(([, key]) => annotations[key])).toEqual([value, value, value, value]);
});

test("label keys that the API server has merged into a selector are not sent to be merged again", () => {
  const labelSelector = { matchExpressions: [{ key: "hash" }, { key: "tenant" }] };
  const spreading = (term) => ({
    topologySpreadConstraints: [{ ...term }],
    affinity: {
      podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [{ ...term }] },
      podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ podAffinityTerm: { ...term } }] },
    },
  });
  const pod = podOf(spreading({ labelSelector, matchLabelKeys: ["hash", "unmerged"], mismatchLabelKeys: ["tenant"] }));
  const { topologySpreadConstraints, affinity } = templateOf(pod, remote).spec;
  expect({ topologySpreadConstraints, affinity }).toEqual(spreading({ labelSelector, matchLabelKeys: ["unmerged"] }));
});

test("a template that 0.1.0 sent is no edit, though it would be written otherwise now", () => {
  const containers = [{ name: "main", env: [{ valueFrom: { fieldRef: { fieldPath: "metadata.name" } } }] }];
  const sent = { annotations: {}, spec: { containers, hostname: "web" } };
  expect(editedTemplate(podOf({ containers }), sent, new Map())).toEqual(sent);
});

test.for([
  [{}, []],
  [{ ephemeralContainers: [{ name: "debug" }] }, ["spec.ephemeralContainers"]],
  [{ containers: [{ name: "main", resources: { limits: { cpu: "2" } } }] }, ["spec.containers.resources"]],
])("of the edit %j, %j stays behind", ([spec, fields]) => {
  expect(editsLeftBehind(podOf(spec), templateOf(podOf(), remote))).toEqual(fields);
});

test("constraints that were for the virtual nodes are neither sent nor taken for an edit", () => {
  const constraints = { nodeSelector: { a: "b" }, affinity: {}, tolerations: [{}], topologySpreadConstraints: [] };
  const pod = podOf(constraints, { annotations: { [SPEC_CONSTRAINTS_ANNOTATION]: "" } });
  const sent = templateOf(pod, remote);
  expect(sent).toEqual(templateOf(podOf(), remote));
  expect(editedTemplate(pod, sent, new Map())).toEqual(sent);
});
