import { Agent } from "../advertise/agent.ts";
import { Collector } from "../advertise/collector.ts";
import { FleetFigures } from "../advertise/fleet-figures.ts";
import { ReportRelay } from "../advertise/report-relay.ts";
import { type Outlet, Reporter } from "../advertise/reporter.ts";
import { keepSummary } from "../advertise/summary.ts";
import { advertisements } from "../api/advertisement.ts";
import { clusterSummaries } from "../api/cluster-summary.ts";
import type { Directory } from "../tree/membership/directory.ts";
import type { Tree } from "../tree/tree.ts";
import { hasKinds } from "./modules.ts";
import type { Setting } from "./setting.ts";

/** What a daemon that is not standalone has. */
export interface InTree {
  tree: Tree;
  directory: Directory | undefined;
}

/** Installs the CRDs of the modules that share resources, which also run without a tree. What it gives starts them. */
export async function prepareSharing(setting: Setting): Promise<(inTree: InTree | undefined) => void> {
  const { options, runtime, client } = setting;
  const advertises =
    client && options.modules.has("advertise") && (await hasKinds(setting, client, "advertise", [advertisements]));
  // Where Admiralty keeps the ClusterSummary, the Advertisement is still ours to keep.
  const summarises = advertises && (await hasKinds(setting, client, "advertise (ClusterSummary)", [clusterSummaries]));

  return (inTree) => {
    const outlet = inTree && relayFigures(inTree, advertises === true);
    if (!advertises) return;
    const collector = new Collector(client, runtime);
    new Agent({ client, collector, outlet }, runtime);
    if (summarises) keepSummary(client, collector, runtime);
  };
}

/** Every daemon relays the figures of others, and the root stores them, whatever their own modules. */
function relayFigures({ tree, directory }: InTree, advertises: boolean): Outlet | undefined {
  const relay = new ReportRelay(tree);
  if (tree.identity.isRoot && directory) new FleetFigures(tree, directory, relay);
  return advertises ? new Reporter(tree, relay) : undefined;
}
