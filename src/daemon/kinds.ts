import { advertisements } from "../api/advertisement.ts";
import { clusters, ROOT } from "../api/cluster.ts";
import { clusterControllers } from "../api/cluster-controller.ts";
import { clusterSummaries } from "../api/cluster-summary.ts";
import { delegatePods } from "../api/delegate-pod.ts";
import type { Kind } from "../api/kind.ts";
import { advertisementPolicies, peerings, reservations } from "../api/peering.ts";
import { resultSlices } from "../api/result.ts";
import { clusterSources, sources } from "../api/source.ts";
import { clusterTargets, targets } from "../api/target.ts";
import type { ModuleName } from "./flags.ts";
import type { DaemonOptions } from "./options.ts";

/** The kinds that each part of a daemon needs. A part is off if another product has installed any of them. */
export function kindsByPart({
  name,
}: DaemonOptions): Record<"directory" | "origin" | "agent" | "summary" | "peering" | "offload", Kind[]> {
  return {
    directory: [clusters],
    origin: [clusterControllers, resultSlices],
    agent: [advertisements],
    summary: [clusterSummaries],
    peering: [peerings, advertisementPolicies, ...(name === ROOT ? [reservations] : [])],
    offload: [clusterSummaries, targets, clusterTargets, sources, clusterSources, delegatePods],
  };
}

/** All that a daemon with these options installs. */
export function kindsOf(options: DaemonOptions): Kind[] {
  const { directory, origin, agent, summary, peering, offload } = kindsByPart(options);
  const byModule: Record<ModuleName, Kind[]> = {
    commands: [...directory, ...origin],
    gateway: [],
    advertise: [...agent, ...summary],
    peering,
    offload,
  };
  const chosen = [...options.modules].flatMap((module) => byModule[module]);
  return [...new Set([...(options.name === ROOT ? directory : []), ...chosen])];
}
