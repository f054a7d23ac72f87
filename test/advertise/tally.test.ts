import fc from "fast-check";
import { expect, test } from "vitest";
import { nodeFacts, type PodFacts, podFacts, Tally } from "../../src/advertise/tally.ts";
import { UNIT } from "../../src/kube/quantity.ts";

const NAMES = ["cpu", "memory", "example.com/dongle", "pods"];
const STATES = ["open", "preferred-not", "cordoned", "tainted", "unready", "virtual"] as const;

// Few names and small amounts, so that nodes fill, overflow, vanish and come back under their pods.
const nodeName = fc.constantFrom("a", "b", "c");
const amounts = (names: string[], max: number) =>
  fc.dictionary(fc.constantFrom(...names), fc.nat(max), { size: "max", maxKeys: names.length });
const someNode = fc.record({
  state: fc.oneof(fc.constant("open"), fc.constantFrom(...STATES)),
  capacity: amounts(NAMES, 9),
  allocatable: amounts(NAMES, 6),
});
const somePod = fc.record({ node: nodeName, requests: amounts(NAMES.slice(0, -1), 4) });
const someEvent = fc.oneof(
  fc.record({ kind: fc.constant("node"), name: nodeName, value: fc.option(someNode, { nil: undefined }) }),
  fc.record({ kind: fc.constant("pod"), name: fc.nat(7), value: fc.option(somePod, { nil: undefined }) }),
);

type ModelNode = typeof someNode extends fc.Arbitrary<infer T> ? T : never;
type ModelPod = typeof somePod extends fc.Arbitrary<infer T> ? T : never;

function factsOfNode({ state, capacity, allocatable }: ModelNode) {
  const effect = { tainted: "NoExecute", "preferred-not": "PreferNoSchedule" }[state as string];
  return nodeFacts({
    metadata: { name: "", labels: state === "virtual" ? { type: "virtual-kubelet" } : {} },
    spec: { unschedulable: state === "cordoned", taints: effect ? [{ key: "k", effect }] : [] },
    status: {
      capacity,
      allocatable,
      conditions: [{ type: "Ready", status: state === "unready" ? "Unknown" : "True" }],
    },
  });
}

function factsOfPod({ node, requests }: ModelPod) {
  const containers = [{ name: "main", resources: { requests } }];
  return podFacts({ metadata: { name: "" }, spec: { nodeName: node, containers } });
}

/** From nothing, in plain numbers, and with none of the product's arithmetic. */
function freshSums(nodes: Map<string, ModelNode | undefined>, pods: (ModelPod | undefined)[]) {
  const sums = { capacity: new Map(), allocatable: new Map(), allocated: new Map(), available: new Map() };
  for (const [nodeName, node] of nodes) {
    if (!node || node.state === "unready" || node.state === "virtual") continue;
    const here = pods.filter((pod) => pod?.node === nodeName);
    const takesPods = ["open", "preferred-not"].includes(node.state) && here.length < (node.allocatable.pods ?? 0);
    for (const name of NAMES) {
      const add = (sum: Map<string, bigint>, amount = 0) =>
        amount > 0 && sum.set(name, (sum.get(name) ?? 0n) + BigInt(amount) * UNIT);
      const taken = name === "pods" ? here.length : here.reduce((sum, pod) => sum + (pod?.requests[name] ?? 0), 0);
      add(sums.capacity, node.capacity[name]);
      add(sums.allocatable, node.allocatable[name]);
      add(sums.allocated, taken);
      if (takesPods) add(sums.available, (node.allocatable[name] ?? 0) - taken);
    }
  }
  return sums;
}

test("the running sums equal a fresh sum after any events", () => {
  const property = fc.property(fc.array(someEvent, { maxLength: 60, size: "max" }), (events) => {
    const tally = new Tally();
    const nodes = new Map<string, ModelNode | undefined>();
    const pods: (ModelPod | undefined)[] = [];
    const kept: (PodFacts | undefined)[] = [];
    for (const event of events) {
      if (event.kind === "node") {
        nodes.set(event.name, event.value);
        tally.setNode(event.name, event.value && factsOfNode(event.value));
      } else {
        const previous = kept[event.name];
        pods[event.name] = event.value;
        kept[event.name] = event.value && factsOfPod(event.value);
        tally.setPod(kept[event.name], previous);
      }
      expect(tally.sums).toEqual(freshSums(nodes, pods));
    }
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});
