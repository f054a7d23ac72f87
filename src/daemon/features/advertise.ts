import { Agent } from "../../advertise/agent.ts";
import { Collector } from "../../advertise/collector.ts";
import { keepSummary } from "../../advertise/summary.ts";
import { advertisements } from "../../api/advertisement.ts";
import { clusterSummaries } from "../../api/cluster-summary.ts";
import { peerings } from "../../api/peering.ts";
import { Informer } from "../../kube/informer.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { ADMIRALTY, can, FLUIDOS, TO_READ_CLUSTER_ID } from "../rights.ts";
import type { Feature, FeatureContext } from "./feature.ts";
import { subRuntime } from "./sub-runtime.ts";

export const advertise: Feature = {
  name: "advertise",
  module: "advertise",
  kinds: [advertisements],
  rights: () => ({
    toStart: [
      TO_READ_CLUSTER_ID,
      can("list watch", "", "nodes pods"),
      can("list watch create update", FLUIDOS, "advertisements"),
      can("update", FLUIDOS, "advertisements/status"),
    ],
  }),

  standIn({ inTree, progressOf }) {
    const progress = progressOf("advertise");
    // The root may still have figures from when it was on.
    void progress.settled.then(() => progress.state !== "on" && inTree?.outlet.publish({}));
  },

  async start(context) {
    const { runtime, client, inTree, progressOf, inBackground } = context;
    const parts = {
      client,
      collector: collectorOf(context),
      outlet: inTree?.outlet,
      isRoot: inTree?.tree.identity.isRoot ?? false,
    };
    const startBookable = (): Agent =>
      new Agent({ ...parts, peerings: inTree && new Informer(client.resource(peerings), runtime) }, runtime);
    const peering = progressOf("peering");
    if (await peering.equipped) startBookable();
    else inBackground(until(peering.on, runtime, (meanwhile) => new Agent(parts, meanwhile)).then(startBookable));
  },
};

/** Apart, because where Admiralty keeps the ClusterSummary, the Advertisement is still ours to keep. */
export const summary: Feature = {
  name: "summary",
  module: "advertise",
  kinds: [clusterSummaries],
  rights: () => ({
    toStart: [can("list watch", "", "nodes pods"), can("list watch create update", ADMIRALTY, "clustersummaries")],
  }),

  async start(context) {
    const { runtime, client, progressOf, inBackground } = context;
    // That feature keeps it, with more to say.
    const offload = progressOf("offload");
    const keep = (life: Runtime): void => keepSummary(client, collectorOf(context), {}, life);
    const isEquipped = await offload.equipped;
    if (!isEquipped) inBackground(until(offload.on, runtime, keep));
    inBackground((isEquipped ? offload.failed : offload.on.then(() => offload.failed)).then(() => keep(runtime)));
  },
};

/** One for all features, since it follows every pod. */
export function collectorOf({ client, daemonRuntime, shared }: FeatureContext): Collector {
  shared.collector ??= new Collector(client, daemonRuntime);
  return shared.collector;
}

async function until(end: Promise<void>, outer: Runtime, work: (runtime: Runtime) => void): Promise<void> {
  const { runtime, stop } = subRuntime(outer);
  work(runtime);
  await end;
  stop();
}
