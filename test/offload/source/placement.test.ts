import { describe, expect, test } from "vitest";
import { CONSTRAINTS_ANNOTATION, SPEC_CONSTRAINTS_ANNOTATION } from "../../../src/api/target.ts";
import { VIRTUAL_NODE_TAINT } from "../../../src/api/workloads.ts";
import { amountsOf } from "../../../src/kube/amounts.ts";
import { constraintsOf, labelsForPlacement, rank } from "../../../src/offload/source/placement.ts";

const read = (value) =>
  constraintsOf({ [CONSTRAINTS_ANNOTATION]: typeof value === "string" ? value : JSON.stringify(value) });
const requiring = (...nodeSelectorTerms) => ({
  affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
});
const inRegion = (operator, ...values) => ({ matchExpressions: [{ key: "region", operator, values }] });
const spreading = (more) => ({
  topologySpreadConstraints: [{ maxSkew: 1, topologyKey: "region", whenUnsatisfiable: "DoNotSchedule", ...more }],
});

function option(name, { labels = {}, spec = {}, size = { cpu: "10", memory: "10Gi" }, used = {}, ...more }) {
  const node = { metadata: { name, labels }, spec, status: { allocatable: size } };
  return { name, node, isLocal: false, trouble: undefined, cost: undefined, requested: amountsOf(used), ...more };
}

function ranked(options, { spec = {}, requests = { cpu: "1" }, constraints = {} }) {
  const pod = { metadata: { name: "web" }, spec: { containers: [], ...spec } };
  const all = Object.entries(options).map(([name, given]) => option(name, given));
  const labelsOf = (name) =>
    all.flatMap(({ node }) => (node?.metadata.name === name ? labelsForPlacement(node) : []))[0];
  return rank(pod, amountsOf(requests), read(constraints), all, { selected: [], repelling: [], labelsOf });
}

describe("the constraints annotation", () => {
  test.for(["", "# nothing", "{}", "nodeSelector:"])("%j constrains nothing", (text) => expect(read(text)).toEqual({}));

  test.for([
    ["broken YAML", "nodeSelector: {", /is not YAML/],
    ["a misspelled field", { nodeSelecter: {} }, /nodeSelecter/],
    ["a misspelled term", requiring({ matchExpression: [] }), /matchExpression/],
    ["a misspelled toleration", { tolerations: [{ kee: "a", operator: "Exists" }] }, /kee/],
    ["an unknown toleration operator", { tolerations: [{ key: "a", operator: "exists" }] }, /operator/],
    ["a label that is a list", "nodeSelector: {spot: [yes]}", /spot/],
    ["a misspelled affinity", { affinity: { podAfinity: {} } }, /podAfinity/],
    ["a skew of 0", spreading({ maxSkew: 0 }), /maxSkew/],
    ["a misspelled spread", spreading({ labelSelector: { matchLabel: {} } }), /matchLabel/],
    ["a spread by no label", spreading({ topologyKey: "" }), /topologyKey/],
    ["too many rules", { topologySpreadConstraints: Array(33).fill(spreading({}).topologySpreadConstraints[0]) }, /32/],
    ["Gt with a word", requiring(inRegion("Gt", "eu")), /one integer/],
    [
      "namespaces chosen by a label",
      {
        affinity: {
          podAffinity: {
            requiredDuringSchedulingIgnoredDuringExecution: [
              { topologyKey: "region", labelSelector: {}, namespaceSelector: { matchLabels: { team: "a" } } },
            ],
          },
        },
      },
      /list the namespaces/,
    ],
    ["an unknown operator", requiring(inRegion("Near", "eu")), /expected one of "In"/],
    ["In with no values", requiring(inRegion("In")), /at least one value/],
    ["Exists with values", requiring(inRegion("Exists", "eu")), /values/],
    ["too much text", "#".repeat(16 * 1024 + 1), /16 KiB/],
  ])("with %s is refused", ([, value, message]) => expect(() => read(value)).toThrow(message));

  test("takes labels without quotes, and the other fields of a PodSpec", () => {
    const text = "{nodeSelector: {spot: true, rack: 7}, priorityClassName: low, containers: []}";
    expect(read(text).nodeSelector).toEqual({ spot: "true", rack: "7" });
  });

  test("comes before the spec's constraints, which count only if the pod asks for that", () => {
    const spec = { containers: [], nodeSelector: { region: "eu" }, ...spreading({}) };
    const fromSpec = { [SPEC_CONSTRAINTS_ANNOTATION]: "" };
    expect(constraintsOf({}, spec)).toEqual({});
    expect(constraintsOf(fromSpec, spec)).toEqual({ nodeSelector: { region: "eu" }, ...spreading({}) });
    expect(constraintsOf({ ...fromSpec, [CONSTRAINTS_ANNOTATION]: "" }, spec)).toEqual({});
  });
});

const preferEurope = {
  affinity: {
    nodeAffinity: {
      preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, preference: inRegion("In", "eu") }],
    },
  },
};
const [cheap, dear] = [{ cost: { cpuCost: "1" } }, { cost: { cpuCost: "2" } }];
const europe = { labels: { region: "eu" } };

test.for([
  ["a preferred target before this cluster", { isLocal: true }, europe, { constraints: preferEurope }],
  ["this cluster before a cheaper one", cheap, { ...dear, isLocal: true }, {}],
  ["a preferred target before a cheaper one", cheap, { ...dear, ...europe }, { constraints: preferEurope }],
  ["a cheaper target before an emptier one", dear, { ...cheap, used: { cpu: "9" } }, {}],
  ["a priced target before one with no price", {}, dear, {}],
  ["the cheaper target first for a pod that requests nothing", dear, cheap, { requests: {} }],
  [
    "the target that is cheaper for what the pod requests first",
    { cost: { cpuCost: "1", memoryCost: "1" } },
    { cost: { cpuCost: "2", memoryCost: "0.1" } },
    { requests: { cpu: "1", memory: "8Gi" } },
  ],
  ["the emptier target first, by share", { used: { cpu: "2" } }, { used: { cpu: "4" }, size: { cpu: "99" } }, {}],
  ["the emptier target first, by its scarcest resource", { used: { memory: "9Gi" } }, { used: { cpu: "5" } }, {}],
  ["a target with no nodes last, but still asks it", { size: {} }, { used: { cpu: "9" } }, {}],
])("ranking puts %s", ([, a, b, pod]) => expect(ranked({ a, b }, pod).candidates).toEqual(["b", "a"]));

test("equal targets rank by name", () => expect(ranked({ b: {}, a: {} }, {}).candidates).toEqual(["a", "b"]));

const tainted = (key, effect = "NoSchedule") => ({ spec: { taints: [{ key, value: "yes", effect }] } });
const tolerating = (toleration) => ({ spec: { tolerations: [toleration] } });
const claiming = { spec: { volumes: [{ persistentVolumeClaim: { claimName: "rows" } }] } };

test.for([
  ["is in trouble", { trouble: "it is not ready" }, {}, /not ready/],
  ["has no node", { node: undefined }, {}, /no node yet/],
  ["is cordoned", { spec: { unschedulable: true } }, {}, /cordoned/],
  ["has a taint", tainted("spot"), {}, /taint spot/],
  ["has a taint of another value", tainted("spot"), tolerating({ key: "spot", value: "no" }), /taint spot/],
  ["has a taint of another effect", tainted("spot"), tolerating({ operator: "Exists", effect: "NoExecute" }), /spot/],
  ["lacks a selected label", {}, { constraints: { nodeSelector: { region: "eu" } } }, /constraints/],
  ["meets no term", europe, { constraints: requiring(inRegion("NotIn", "eu")) }, /constraints/],
  ["has too low a number", { labels: { region: "9" } }, { constraints: requiring(inRegion("Gt", "9")) }, /constraints/],
  ["has no number", europe, { constraints: requiring(inRegion("Lt", "9")) }, /constraints/],
  ["is held to an empty term", europe, { constraints: requiring({}) }, /constraints/],
  ["is not where the pod's claim is", {}, claiming, /rows cannot move/],
])("a target that %s is excluded, with the reason", ([, a, pod, reason]) => {
  const { candidates, excluded } = ranked({ a }, pod);
  expect(candidates).toEqual([]);
  expect(excluded.get("a")).toMatch(reason);
});

test.for([
  ["has the virtual nodes' taint", tainted(VIRTUAL_NODE_TAINT), {}],
  ["has a taint that only echoes a condition", tainted("node.kubernetes.io/not-ready"), {}],
  ["would only prefer no pods", tainted("spot", "PreferNoSchedule"), {}],
  ["has a taint that the pod tolerates", tainted("spot"), tolerating({ key: "spot", value: "yes" })],
  [
    "has a taint that the annotation tolerates",
    tainted("spot"),
    { constraints: { tolerations: [{ operator: "Exists" }] } },
  ],
  ["has a number in range", { labels: { region: "10" } }, { constraints: requiring(inRegion("Gt", 9)) }],
  [
    "is asked for by the labels of Admiralty's nodes",
    { labels: { [VIRTUAL_NODE_TAINT]: "clustercontroller" } },
    { constraints: { nodeSelector: { [VIRTUAL_NODE_TAINT]: "admiralty", "kubernetes.io/role": "cluster" } } },
  ],
  ["meets one term of two", europe, { constraints: requiring(inRegion("In", "us"), inRegion("Exists")) }],
  [
    "is named",
    {},
    { constraints: requiring({ matchFields: [{ key: "metadata.name", operator: "In", values: ["a"] }] }) },
  ],
  ["lacks a label that the pod wants of a real node", {}, { spec: { nodeSelector: { disk: "ssd" } } }],
  ["is where the pod's claim is", { isLocal: true }, claiming],
])("a target that %s is a candidate", ([, a, pod]) => expect(ranked({ a }, pod).candidates).toEqual(["a"]));
