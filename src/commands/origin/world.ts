import type { Fleet } from "../../tree/membership/fleet.ts";
import type { Tree } from "../../tree/tree.ts";

/** A run, as the others see it. */
interface Rival {
  name: string;
  seq: number;
  plan: { writes: boolean };
  wants(cluster: string): boolean;
}

/** What a run sees of the world at one moment. */
export interface World {
  fleet: Fleet;
  nowMs: number;
  isReachable(cluster: string): boolean;
  /** Not only out of reach, but so for long enough to count. */
  isOffline(cluster: string): boolean;
  /** The writes in progress that came before this place, the nearest first. */
  writesBefore(seq: number): Rival[];
}

export function worldOf(tree: Tree, fleet: Fleet, runs: () => Rival[]): World {
  return {
    fleet,
    nowMs: tree.time.nowMs(),
    isReachable: (cluster) => isReachable(tree, fleet, cluster),
    // Below the root, a subtree that is cut off gets no news of phases.
    isOffline: (cluster) =>
      !isReachable(tree, fleet, cluster) &&
      (!tree.identity.isRoot || (fleet.get(cluster)?.phase ?? "Offline") === "Offline"),
    writesBefore: (seq) =>
      runs()
        .filter((run) => run.plan.writes && run.seq < seq)
        .sort((a, b) => b.seq - a.seq),
  };
}

/** A cluster of our home subtree that is attached elsewhere is reached through our parent. */
export function isReachable({ identity, router }: Tree, fleet: Fleet, cluster: string): boolean {
  const listing = fleet.get(cluster);
  // A cluster that we have adopted is behind us, but not ours to command. At the root, all are.
  if (listing ? listing.phase === "Revoked" : !identity.isRoot) return false;
  if (cluster === identity.name || router.routes.get(cluster)) return true;
  return router.parent !== undefined && listing?.phase === "Online";
}
