import { fork } from "node:child_process";
import { on } from "node:events";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Node, Pod } from "../../src/api/workloads.ts";
import { MILLI, parseQuantity } from "../../src/kube/quantity.ts";
import { findBinaries } from "../../src/playground/binaries.ts";
import { ControlPlane } from "../../src/playground/control-plane.ts";
import { Etcd } from "../../src/playground/etcd.ts";
import type { Benchmark, Context, Row } from "./benchmark.ts";
import type { Reading } from "./collector-process.ts";
import { interleave, summarize } from "./statistics.ts";

const PODS_PER_NODE = 30;
const EVENTS_PER_SAMPLE = 50;
const MAIN_MILLICORES = 100;
const SIDECAR_MILLICORES = 10;
/** etcd's limit for one transaction. */
const MAX_PUTS = 128;
const READING_TIMEOUT_MS = 120_000;
const COLLECTOR_PROCESS = fileURLToPath(new URL("collector-process.ts", import.meta.url));

interface Subject {
  /** The collector's CPU time for one event, in microseconds. */
  sample(): Promise<number>;
  rowOf(samples: number[]): Row;
}

export const collector: Benchmark = {
  title: "what following a cluster's nodes and pods costs",
  async run(context) {
    const { dir, signal, say, own } = context;
    const binaries = await findBinaries(["etcd", "kube-apiserver"], { env: process.env, say, signal });
    const etcd = own(await Etcd.launch({ binary: binaries.etcd, dir: join(dir, "etcd"), signal }));
    const small = await launch(context, etcd, binaries["kube-apiserver"], 100);
    const large = await launch(context, etcd, binaries["kube-apiserver"], 1000);
    say("Resizing pods.");
    const contenders = { small: small.sample, large: large.sample };
    await interleave(context.warmUp, contenders);
    const samples = await interleave(context.rounds, contenders);
    return [small.rowOf(samples.small), large.rowOf(samples.large)];
  },
};

async function launch(context: Context, etcd: Etcd, apiServer: string, nodeCount: number): Promise<Subject> {
  const { dir, signal, say, own } = context;
  const name = `nodes-${nodeCount}`;
  const podCount = nodeCount * PODS_PER_NODE;

  // Straight into etcd, in one request for every 128 objects, and before there is an API server to watch it.
  async function store(objects: (Node | Pod)[]): Promise<void> {
    const success = objects.map((object) => {
      const key = `/${name}/${object.kind === "Node" ? "minions" : "pods/default"}/${object.metadata.name}`;
      return { requestPut: { key: btoa(key), value: btoa(JSON.stringify(object)) } };
    });
    const response = await fetch(`${etcd.url}/v3/kv/txn`, { method: "POST", body: JSON.stringify({ success }) });
    const answer = await response.text();
    if (!response.ok) throw new Error(`etcd refused a write: ${answer}`);
    signal.throwIfAborted();
  }

  say(`Storing ${nodeCount} nodes and ${podCount} pods.`);
  const objects = [
    ...Array.from({ length: nodeCount }, (_, index) => nodeOf(index)),
    ...Array.from({ length: podCount }, (_, index) => podOf(index, nodeCount, MAIN_MILLICORES)),
  ];
  while (objects.length > 0) await store(objects.splice(0, MAX_PUTS));
  const binaries = { "kube-apiserver": apiServer };
  const plane = own(await ControlPlane.launch({ name, dir: join(dir, name), etcdUrl: etcd.url, binaries, signal }));

  const nextReading = startCollector(context, plane.kubeconfig);
  let millicores = podCount * (MAIN_MILLICORES + SIDECAR_MILLICORES);
  async function checkedReading(): Promise<Reading> {
    const reading = await nextReading();
    if (parseQuantity(reading.allocatedCpu).nanos === BigInt(millicores) * MILLI) return reading;
    throw new Error(`the collector shows ${reading.allocatedCpu} of CPU allocated, not ${millicores}m`);
  }
  const listed = await checkedReading();

  let events = 0;
  return {
    async sample() {
      for (const end = events + EVENTS_PER_SAMPLE; events < end; events++, millicores++) {
        await store([podOf(events % podCount, nodeCount, MAIN_MILLICORES + 1 + Math.floor(events / podCount))]);
      }
      return (await checkedReading()).cpuMicroseconds / EVENTS_PER_SAMPLE;
    },
    rowOf: (samples) => ({
      nodes: nodeCount,
      pods: podCount,
      microsecondsPerEvent: summarize(samples),
      bytesPerPod: Math.round(listed.grownBytes / podCount),
      firstListMs: listed.cpuMicroseconds / 1000,
    }),
  };
}

/** Gives the function that waits for its next reading. */
function startCollector({ own, signal }: Context, kubeconfig: string): () => Promise<Reading> {
  const execArgv = [...process.execArgv, "--expose-gc"];
  const child = fork(COLLECTOR_PROCESS, [kubeconfig, String(EVENTS_PER_SAMPLE)], { execArgv });
  own({ close: () => child.kill("SIGKILL") });
  const readings = on(child, "message", { signal, close: ["exit"] });
  return async () => {
    const timer = setTimeout(() => child.kill("SIGKILL"), READING_TIMEOUT_MS);
    const { done, value } = await readings.next().finally(() => clearTimeout(timer));
    if (done) throw new Error(`the collector ended, or gave no reading within ${READING_TIMEOUT_MS / 1000} s`);
    return value[0];
  };
}

function nodeOf(index: number): Node {
  const capacity = { cpu: "16", memory: "64Gi", "ephemeral-storage": "500Gi", "hugepages-2Mi": "0", pods: "110" };
  return {
    apiVersion: "v1",
    kind: "Node",
    metadata: { name: `node-${index}` },
    status: { capacity, allocatable: capacity, conditions: [{ type: "Ready", status: "True" }] },
  };
}

function podOf(index: number, nodeCount: number, millicores: number): Pod {
  const container = (name: string, cpu: number): Pod["spec"]["containers"][number] => ({
    name,
    image: `registry.example/${name}:1.0`,
    resources: { requests: { cpu: `${cpu}m`, memory: "128Mi", "ephemeral-storage": "1Gi" } },
  });
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: `storefront-7c9d8f6b54-${index}`, namespace: "default", labels: { app: "storefront" } },
    spec: {
      nodeName: `node-${index % nodeCount}`,
      initContainers: [{ ...container("proxy", SIDECAR_MILLICORES), restartPolicy: "Always" }],
      containers: [container("main", millicores)],
    },
    status: { phase: "Running", conditions: [{ type: "Ready", status: "True" }] },
  };
}
