import { ROOT } from "../../../src/api/cluster.ts";

/** Enough processes that none runs out of file descriptors, at two for each link. */
export const HOSTS = 4;
const MAX_RELAYS = 100;
/** Until there are that many relays, one cluster in ten is one. */
const CLUSTERS_PER_RELAY = 10;

export interface Place {
  name: string;
  parent: string;
  isRelay: boolean;
  /** The number of its process. */
  host: number;
}

/** The root, a row of relays, and leaves spread evenly beneath them. A larger fleet only adds to a smaller one. */
export function placesUpTo(size: number): Place[] {
  return Array.from({ length: size }, (_, index) => {
    const isEarly = index < MAX_RELAYS * CLUSTERS_PER_RELAY;
    const branch = isEarly ? Math.floor(index / CLUSTERS_PER_RELAY) : index % MAX_RELAYS;
    const isRelay = index === branch * CLUSTERS_PER_RELAY;
    const parent = isRelay ? ROOT : `cluster-${branch * CLUSTERS_PER_RELAY + 1}`;
    return { name: `cluster-${index + 1}`, parent, isRelay, host: branch % HOSTS };
  });
}
