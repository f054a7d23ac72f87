import { expect, test } from "vitest";
import { peerOf } from "../../../src/api/peering.ts";
import { resourceListOf } from "../../../src/kube/amounts.ts";
import { namespacesOf, offerTo, stageOf, ttlSecondsOf } from "../../../src/peering/provider/offer.ts";

const peering = (spec, metadata = {}) => ({ metadata: { name: "p", ...metadata }, spec: { namespaces: [], ...spec } });
const share = (sharePercent) => peering({ sharePercent });
const fixed = (resources) => peering({ resources });

test.for([
  ["a share is of what is available", { a: [share(50)] }, { cpu: "4", memory: "8Gi" }, {}, { cpu: "2", memory: "4Gi" }],
  ["shares add up", { a: [share(25), share(50)] }, { cpu: "4" }, {}, { cpu: "3" }],
  ["shares stop at the whole", { a: [share(80), share(80)] }, { cpu: "4" }, {}, { cpu: "4" }],
  [
    "a share is rounded down to millicores, mebibytes and whole devices",
    { a: [share(33)] },
    { cpu: "10m", memory: "10Mi", gpu: "2" },
    {},
    { cpu: "3m", memory: "3Mi" },
  ],
  [
    "a fixed offer has what it names, and 110 pods",
    { a: [fixed({ cpu: "1" })] },
    { cpu: "4", memory: "8Gi", pods: "220" },
    {},
    { cpu: "1", pods: "110" },
  ],
  ["a fixed offer stops at what is free", { a: [fixed({ cpu: "9", gpu: "1" })] }, { cpu: "4" }, {}, { cpu: "4" }],
  [
    "both names of a GPU add up",
    { a: [fixed({ gpu: "1" }), fixed({ "nvidia.com/gpu": "1" })] },
    { gpu: "4" },
    {},
    { gpu: "2" },
  ],
  [
    "a negative amount takes nothing away",
    { a: [fixed({ cpu: "-1" }), fixed({ cpu: "2" })] },
    { cpu: "4" },
    {},
    { cpu: "2" },
  ],
  ["a share is of what fixed amounts leave", { a: [fixed({ cpu: "2" }), share(50)] }, { cpu: "4" }, {}, { cpu: "3" }],
  ["its own pods count as free", { a: [share(50)] }, { cpu: "3" }, { "a/cpu": "1" }, { cpu: "2" }],
  ["its own pods count in a full cluster", { a: [share(100)] }, {}, { "a/cpu": "4" }, { cpu: "4" }],
  ["another's pods do not", { a: [share(100)] }, { cpu: "3" }, { "ab/cpu": "1" }, { cpu: "3" }],
  [
    "a promise to another is counted once, used or not",
    { a: [share(100)], b: [fixed({ cpu: "3" })] },
    { cpu: "3" },
    { "b/cpu": "1" },
    { cpu: "1" },
  ],
  ["another's share is no promise", { a: [share(50)], b: [share(100)] }, { cpu: "4" }, {}, { cpu: "2" }],
  [
    "nothing is left of a cluster that is promised away",
    { a: [share(50)], b: [fixed({ cpu: "9" })] },
    { cpu: "4" },
    {},
    {},
  ],
  ["a consumer with no active Peering gets nothing", { b: [share(50)] }, { cpu: "4" }, { "a/cpu": "1" }, {}],
])("%s", ([, active, available, lent, offer]) => {
  expect(resourceListOf(offerTo("a", new Map(Object.entries(active)), { available, lent }))).toEqual(offer);
});

const expiresAt = "2030-01-01T00:00:00Z";
test.for([
  ["without an end stays active", peering({}), 1e12, "active"],
  ["is active until its end", peering({ expiresAt }), -1, "active"],
  ["without grace is over at its end", peering({ expiresAt }), 0, "over"],
  ["with grace drains from its end", peering({ expiresAt, graceSeconds: 5 }), 0, "draining"],
  ["is over after its grace", peering({ expiresAt, graceSeconds: 5 }), 5000, "over"],
  ["that is deleted has no grace", peering({ graceSeconds: 5 }, { deletionTimestamp: expiresAt }), -1, "over"],
])("a Peering %s", ([, subject, afterMs, stage]) => {
  expect(stageOf(subject, Date.parse(expiresAt) + afterMs)).toBe(stage);
});

test("Peerings have one consumer only if they name the same kubeconfig, key and context", () => {
  const source = { namespace: "n", name: "austin" };
  const secret = (more) => peerOf(peering({ kubeconfigSecret: { ...source, ...more } }));
  expect(secret({ key: "config" })).toBe(secret({}));
  const others = [peerOf(peering({ kubeconfigConfigMap: source })), peerOf(peering({ cluster: "austin" }))];
  expect(new Set([secret({}), secret({ key: "k" }), secret({ context: "c" }), ...others]).size).toBe(5);
});

test("an offer has all its Peerings' namespaces, and the longest of their lives", () => {
  const both = [peering({ namespaces: ["b", "a"], ttlSeconds: 5 }), peering({ namespaces: ["a", "c"] })];
  expect([namespacesOf(both), ttlSecondsOf(both)]).toEqual([["a", "b", "c"], 3600]);
});
