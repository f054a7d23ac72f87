import { digestOf } from "../runtime/digest.ts";
import type { Peer } from "../tunnel/protocol.ts";
import { INTERVALS } from "./context.ts";

/** What a daemon knows of the places it could attach to. */
export interface Whereabouts {
  /** The daemon that last answered at `--parent-cluster`. */
  configured?: string | undefined;
  /** The home parent first, the root last. */
  ancestors: Peer[];
  /** The home parent's neighbours. */
  neighbours: Peer[];
}

export interface Candidate {
  /** Who is expected there. */
  name: string;
  address: string;
}

/** The parents to try, best first. Hashing our own name spreads a dead parent's children over its neighbours. */
export function candidateParents(path: readonly string[], known: Whereabouts, flags: readonly string[]): Candidate[] {
  const [self = "", home = "", ...ancestors] = path.toReversed();
  const rank = (peer: Peer): string => digestOf(`${self}/${peer.name}`);
  const neighbours = known.neighbours.toSorted((a, b) => (rank(a) < rank(b) ? -1 : 1)).map(({ name }) => name);
  const configured = known.configured ?? home;
  const peers = [...known.ancestors, ...known.neighbours];
  const candidates = new Map<string, Candidate>();
  for (const name of [home, ...neighbours, ...ancestors, configured]) {
    const learnt = peers.find((peer) => peer.name === name)?.addresses ?? [];
    for (const address of name === configured ? [...flags, ...learnt] : learnt) {
      if (name !== self && !candidates.has(address)) candidates.set(address, { name, address });
    }
  }
  return [...candidates.values()];
}

/** A link to a parent, as the choice between two sees it. Times are in heartbeat intervals. */
export interface Standing {
  isHome: boolean;
  reachesRoot: boolean;
  /** How long the link has been open, with `reachesRoot` as it is now. */
  heldFor: number;
  /** Large frames are arriving, and beacons may be queued behind them. */
  inTransfer: boolean;
}

interface Situation {
  parent: Standing;
  /** A second link that is open, but not attached by. */
  standby: Standing | undefined;
  /** The length of our home path. */
  depth: number;
  /** How many times in a row home failed soon after we had returned. */
  relapses: number;
  /** Daemons that are cut off together take turns. */
  isTurnToSearch: boolean;
}

type Step = "stay" | "probeHome" | "search" | "switch" | "dropStandby";

const MAX_RELAPSES = 5;
/** Fifty a second, at the default heartbeat. */
const SEARCHES_PER_INTERVAL = 250;
const LONGEST_SPREAD = 120;

/**
 * Over how many intervals a daemon spreads its searches. When the root is away all are cut off at once, and their dials
 * would crowd out the relays that bring them back. A relay's spread is shorter, since it takes its subtree along.
 */
export function searchSpread(fleetSize: number, subtreeSize: number): number {
  return Math.min(fleetSize / subtreeSize / SEARCHES_PER_INTERVAL, LONGEST_SPREAD);
}

/** What a daemon with a live parent does next. */
export function nextStep({ parent, standby, depth, relapses, isTurnToSearch }: Situation): Step {
  const maySearch = !parent.reachesRoot && parent.heldFor >= 1 && isTurnToSearch;
  // On a slow link, leaving would only begin the same transfer anew with each parent, and never finish it.
  if (!parent.reachesRoot && parent.inTransfer && parent.heldFor < INTERVALS.transfer) return "stay";
  if (!standby) {
    if (maySearch) return "search";
    return parent.isHome ? "stay" : "probeHome";
  }
  // The deeper wait longer, so that a relay moves first and takes its subtree along.
  const patience = depth - 1;
  if (!parent.reachesRoot && standby.reachesRoot) return standby.heldFor >= patience ? "switch" : "stay";
  if (!standby.isHome || parent.isHome) {
    return parent.reachesRoot || standby.heldFor >= patience ? "dropStandby" : "stay";
  }
  const steady = standby.heldFor >= INTERVALS.steady * 2 ** Math.min(relapses, MAX_RELAPSES);
  if (steady && standby.reachesRoot === parent.reachesRoot) return "switch";
  return maySearch ? "search" : "stay";
}
