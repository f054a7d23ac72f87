import { randomUUID } from "node:crypto";
import { type ClusterController, clusterControllers } from "../../src/api/cluster-controller.ts";
import { findCondition } from "../../src/api/meta.ts";
import type { Informer } from "../../src/kube/informer.ts";
import { Scope, unlessAborted } from "../../src/kube/scope.ts";
import { sleep, systemClock } from "../../src/runtime/clock.ts";
import { apiWrites } from "./api-writes.ts";
import type { Benchmark, Context, Row } from "./benchmark.ts";
import { directCommands, installDirectCommands, runDirectly } from "./direct.ts";
import { MEMBERS_SELECTOR, Rig } from "./rig.ts";
import type { Request } from "./shims.ts";
import { interleave, summarize } from "./statistics.ts";

const CONFIG_MAP = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "prices" }, data: { currency: "EUR" } };
const REQUESTS: Record<string, Request> = {
  read: { method: "GET", url: "/version" },
  write: { method: "POST", url: "/api/v1/namespaces/default/configmaps", body: JSON.stringify(CONFIG_MAP) },
};

const COMPLETE_TIMEOUT_MS = 60_000;
/** After each sample, so that what trails it is not charged to the next. */
const REST_MS = 20;

/** One way to get a command done, and the watch that sees it happen. */
interface Way {
  watch: Informer<ClusterController>;
  start(command: ClusterController, request: Request): Promise<unknown>;
}

export const commands: Benchmark = {
  title: "from create to Complete, through the tree and directly",
  async run(context) {
    const rig = await Rig.launch(context);
    await installDirectCommands(rig);
    const tree: Way = {
      watch: await rig.watch(clusterControllers),
      start: (command) => rig.client.resource(clusterControllers).create(command),
    };
    const direct: Way = {
      watch: await rig.watch(directCommands),
      start: (command, request) => runDirectly(rig, command, request),
    };
    const rows: Row[] = [];
    for (const size of context.sizes) {
      await rig.growTo(size);
      for (const [name, request] of Object.entries(REQUESTS)) {
        context.say(`Timing a ${name}.`);
        rows.push({ clusters: size, request: name, ...(await compare(context, rig, { tree, direct }, request)) });
      }
    }
    return rows;
  },
};

async function compare(
  { rounds, warmUp, signal }: Context,
  rig: Rig,
  ways: { tree: Way; direct: Way },
  request: Request,
): Promise<Row> {
  const contenders = {
    tree: () => timeToCompleteMs(rig, ways.tree, request, signal),
    direct: () => timeToCompleteMs(rig, ways.direct, request, signal),
  };
  const countWrites = (): Promise<number> => apiWrites(rig.client, { exceptResource: directCommands.plural });
  const countServed = (): Promise<number[]> => Promise.all(rig.members.map((cluster) => rig.shims.served(cluster)));

  await interleave(warmUp, contenders);
  const servedBefore = await countServed();
  const writesBefore = await countWrites();
  const samples = await interleave(rounds, contenders);
  const writes = (await countWrites()) - writesBefore;
  for (const [index, total] of (await countServed()).entries()) {
    const served = total - (servedBefore[index] ?? 0);
    if (served !== 2 * rounds) throw new Error(`${rig.members[index]} got ${served} requests, not ${2 * rounds}`);
  }

  const treeMs = summarize(samples.tree);
  const directMs = summarize(samples.direct);
  return { treeMs, directMs, ratio: treeMs.median / directMs.median, writesPerCommand: writes / rounds };
}

/** From just before the create is sent until the watch shows Complete. */
async function timeToCompleteMs(rig: Rig, way: Way, request: Request, signal: AbortSignal): Promise<number> {
  const name = randomUUID();
  const command = { metadata: { name }, spec: { clusterSelector: MEMBERS_SELECTOR, ...request } };
  const scope = new Scope(signal);
  scope.setDeadline(systemClock, COMPLETE_TIMEOUT_MS, `a command is not Complete after ${COMPLETE_TIMEOUT_MS} ms`);
  const completion = new Promise<{ status: ClusterController["status"]; atMs: number }>((resolve) => {
    const unsubscribe = way.watch.onChange((key, object) => {
      if (key !== name || findCondition(object?.status?.conditions, "Complete")?.status !== "True") return;
      resolve({ status: object?.status, atMs: systemClock.monotonicMs() });
      unsubscribe();
    });
  });
  try {
    const startMs = systemClock.monotonicMs();
    await way.start(command, request);
    const { status, atMs } = await unlessAborted(completion, scope.signal);
    if (status?.succeeded !== rig.members.length) {
      const cause = findCondition(status?.conditions, "Succeeded")?.message;
      throw new Error(`a command succeeded in ${status?.succeeded} of ${rig.members.length} clusters: ${cause}`);
    }
    await sleep(systemClock, REST_MS, signal);
    return atMs - startMs;
  } finally {
    scope.close();
  }
}
