import fc from "fast-check";
import { pino } from "pino";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { Collector } from "../../src/advertise/collector.ts";
import { withFullGpu } from "../../src/api/resources.ts";
import { type Node, nodes, type PodSpec, pods } from "../../src/api/workloads.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import { formatQuantity, MILLI, parseQuantity, UNIT } from "../../src/kube/quantity.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { startControlPlane, type TestControlPlane } from "../support/control-planes.ts";
import { eventually } from "../support/eventually.ts";
import { AWKWARD_PODS, container, OVERHEAD } from "./awkward-pods.ts";

const NOTHING = { cpu: "0", memory: "0", pods: "0" };
const SMALL = { cpu: "4", memory: "8Gi", pods: "10" };
const stop = new AbortController();
const runtime = { clock: systemClock, log: pino({ level: "silent" }), signal: stop.signal, random: Math.random };
let plane: TestControlPlane;
let client: KubeClient;
let collector: Collector;

const post = <T>(path: string, body: object) => client.json<T>({ method: "POST", path, body });
const podsHere = () => client.resource(pods, "default");
const figures = () => collector.resources();
const nanosOf = (quantity: string | number = 0) => parseQuantity(quantity).nanos;

beforeAll(async () => {
  plane = await startControlPlane("collector", {
    scheduler: true,
    // Both plugins wait for controllers that do not run here.
    apiServerFlags: ["--disable-admission-plugins=ServiceAccount,TaintNodesByCondition"],
  });
  client = new KubeClient(loadKubeconfig({ path: plane.kubeconfig }));
  const sandbox = { metadata: { name: "sandbox" }, handler: "sandbox", overhead: { podFixed: OVERHEAD } };
  await post("/apis/node.k8s.io/v1/runtimeclasses", sandbox);
  collector = new Collector(client, runtime);
  await collector.synced;
});

afterEach(async () => {
  await client.json({ method: "DELETE", path: "/api/v1/namespaces/default/pods", body: { gracePeriodSeconds: 0 } });
  await client.json({ method: "DELETE", path: "/api/v1/nodes" });
  await expect.poll(() => figures().capacity).toEqual(NOTHING);
});

afterAll(async () => {
  stop.abort();
  client?.close();
  await plane?.close();
});

function addNode(name: string, allocatable: Record<string, string>, rest: Partial<Node> = {}) {
  const status = { capacity: allocatable, allocatable, conditions: [{ type: "Ready", status: "True" }] };
  return client.resource(nodes).create({ metadata: { name }, ...rest, status: { ...status, ...rest.status } });
}

const addPod = (name: string, spec: PodSpec) => podsHere().create({ metadata: { name }, spec });
const asking = (requests: Record<string, string>) => ({ containers: [container("a", requests, requests)] });

/** "scheduled", or the scheduler's reason why not. The pod is gone afterwards. */
async function verdictOn(name: string, requests: Record<string, string>) {
  await addPod(name, asking(requests));
  const verdict = await eventually(async () => {
    const pod = await podsHere().get(name);
    const condition = pod?.status?.conditions?.find(({ type }) => type === "PodScheduled");
    expect(condition).toBeDefined();
    return pod?.spec.nodeName ? "scheduled" : condition?.message;
  });
  await podsHere().delete(name, { gracePeriodSeconds: 0 });
  return verdict;
}

test("the API server reads and prints every form of quantity as we do", async () => {
  const digits = (maxLength: number) => fc.string({ unit: fc.constantFrom(..."0000123456789"), maxLength });
  const suffix = fc.oneof(
    fc.constantFrom("", ..."numkMGTPE"),
    fc.constantFrom("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"),
    fc.tuple(fc.constantFrom("e", "E"), fc.constantFrom("", "+", "-"), fc.nat(24)).map((parts) => parts.join("")),
  );
  const quantity = fc
    .tuple(fc.constantFrom("", "+"), fc.oneof(digits(4), digits(20), fc.constant("1024")), digits(12), suffix)
    // From 1000E up, the server has no suffix to print, and drops the power.
    .filter(([, whole, , unit]) => !/^[kMGTPE]?$/.test(unit) || whole.length + 3 * " kMGTPE".indexOf(unit) < 21)
    .filter(([, whole, fraction]) => whole + fraction !== "")
    .map(([sign, whole, fraction, unit]) => ({
      text: `${sign}${whole}${fraction && "."}${fraction}${unit}`,
      // The server repeats text that looks canonical, such as +1 or 1.500. More zeros make it work the form out.
      padded: `${sign}${whole}.${fraction}000${unit}`,
    }));

  // Unlike a request, a volume's size limit is not rounded to thousandths.
  async function asPrintedByServer(texts: string[]) {
    const volumes = texts.map((sizeLimit, index) => ({ name: `v${index}`, emptyDir: { sizeLimit } }));
    const body = { metadata: { name: "quantities" }, template: { spec: { ...asking({}), volumes } } };
    const answer = await post<typeof body>("/api/v1/namespaces/default/podtemplates?dryRun=All", body);
    return answer.template.spec.volumes.map(({ emptyDir }) => emptyDir.sizeLimit);
  }

  for (const seed of [1, 2, 3, 4]) {
    const batch = fc.sample(quantity, { seed, numRuns: 1000 });
    const stored = await asPrintedByServer(batch.map(({ text }) => text));
    const canonical = await asPrintedByServer(batch.map(({ padded }) => padded));
    const disagreements = batch
      .map(({ text }, index) => ({
        text,
        ours: formatQuantity(parseQuantity(text)),
        canonical: canonical[index],
        stored: stored[index],
      }))
      .filter(({ text, ours, canonical, stored }) => ours !== canonical || nanosOf(stored) !== nanosOf(text));
    expect(disagreements).toEqual([]);
  }
});

test("among awkward pods, the scheduler places exactly what is available, and no more of anything", async () => {
  const { minor } = await client.json({ method: "GET", path: "/version" });
  const awkward = Object.entries(AWKWARD_PODS).filter(([, { since = 0 }]) => since <= Number.parseInt(minor, 10));
  let expected = 0n;
  for (const [name, { takes, spec, status }] of awkward) {
    await addPod(name, { nodeName: "crowded", ...spec });
    if (status) await podsHere().patch(name, { status }, { subresource: "status" });
    expected += nanosOf(takes);
  }
  const devices = { "hugepages-2Mi": "64Mi", "nvidia.com/gpu": "4", "example.com/dongle": "5" };
  await addNode("crowded", { cpu: "15900m", memory: "31.5Gi", "ephemeral-storage": "1e11", pods: "110", ...devices });
  await expect.poll(() => nanosOf(figures().allocated?.cpu)).toBe(expected);
  const { pods: freePods, ...available } = withFullGpu(figures().available as Record<string, string>);
  expect(freePods).toBe(String(110 - awkward.length + ["succeeded", "failed", "unbound"].length));
  expect(figures().available).toMatchObject({ "hugepages-2Mi": "58Mi", gpu: "3", "example.com/dongle": "3" });

  // The scheduler watches nodes and pods apart, so it may hear of the node after the first pod that we try.
  await expect.poll(() => verdictOn("too-large", { cpu: "1k" })).toContain("Insufficient cpu");
  for (const [index, [name, amount]] of Object.entries(available).entries()) {
    const step = { cpu: MILLI, "hugepages-2Mi": nanosOf("2Mi") }[name] ?? UNIT;
    const more = formatQuantity({ nanos: nanosOf(amount) + step, format: "DecimalSI" });
    expect(await verdictOn(`more-${index}`, { ...available, [name]: more })).toContain(`: 1 Insufficient ${name}. `);
  }
  expect(await verdictOn("exact", available)).toBe("scheduled");
});

test("cordoned, tainted and full nodes have nothing available, and unready and virtual ones do not count", async () => {
  const taint = (key: string, effect: string) => ({ spec: { taints: [{ key, effect }] } });
  await addNode("unready", SMALL, { status: { conditions: [{ type: "Ready", status: "Unknown" }] } });
  await addNode("virtual", SMALL, { metadata: { name: "virtual", labels: { type: "virtual-kubelet" } } });
  await addNode("virtual-by-taint", SMALL, taint("virtual-kubelet.io/provider", "NoSchedule"));
  await addNode("cordoned", SMALL, { spec: { unschedulable: true } });
  await addNode("tainted", SMALL, taint("dedicated", "NoSchedule"));
  await addNode("full", { ...SMALL, pods: "1" });
  await addNode("reluctant", SMALL, taint("dedicated", "PreferNoSchedule"));
  for (const nodeName of ["unready", "virtual", "missing", "cordoned", "tainted", "full", "reluctant"]) {
    await addPod(nodeName, { nodeName, ...asking({ cpu: "1" }) });
  }
  const whole = { cpu: "16", memory: "32Gi", pods: "31" };
  await expect.poll(figures).toEqual({
    capacity: whole,
    allocatable: whole,
    allocated: { cpu: "4", memory: "0", pods: "4" },
    available: { cpu: "3", memory: "8Gi", pods: "9" },
  });

  await client.resource(nodes).patch("cordoned", { spec: { unschedulable: false } });
  await expect.poll(() => figures().available).toEqual({ cpu: "6", memory: "16Gi", pods: "18" });
  const late = new Collector(client, runtime);
  await late.synced;
  expect(late.resources()).toEqual(figures());
});

test("an overfull node never goes negative, and takes nothing from another", async () => {
  await addNode("overfull", SMALL);
  await addPod("greedy", { nodeName: "overfull", ...asking({ cpu: "6", memory: "1Gi" }) });
  await expect.poll(() => figures().available).toEqual({ cpu: "0", memory: "7Gi", pods: "9" });
  await addNode("empty", SMALL);
  await expect.poll(() => figures().available).toEqual({ cpu: "4", memory: "15Gi", pods: "19" });
});

test("a terminating pod counts until it has finished", async () => {
  await addNode("node", SMALL);
  await addPod("leaving", { nodeName: "node", ...asking({ cpu: "1" }) });
  await podsHere().delete("leaving");
  await addPod("later", { nodeName: "node", ...asking({ cpu: "2" }) });
  await expect.poll(() => figures().allocated?.cpu).toBe("3");
  await podsHere().patch("leaving", { status: { phase: "Succeeded" } }, { subresource: "status" });
  await expect.poll(() => figures().allocated?.cpu).toBe("2");
});

test("a resource that is used up reads as 0, and one that no node has is not shown", async () => {
  await addNode("node", { ...SMALL, "nvidia.com/gpu": "1" });
  await addPod("pod", { nodeName: "node", ...asking({ "nvidia.com/gpu": "1", "example.com/invented": "1" }) });
  await expect.poll(() => figures().allocated).toEqual({ ...NOTHING, pods: "1", gpu: "1" });
  expect(figures().available).toEqual({ ...SMALL, pods: "9", gpu: "0" });
});
