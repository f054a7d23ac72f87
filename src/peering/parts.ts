import type { Advertisement } from "../api/advertisement.ts";
import type { Peering } from "../api/peering.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Informer } from "../kube/informer.ts";
import type { Streams } from "../tree/streams.ts";
import type { OwnNetwork } from "./own-network.ts";

/** What the provider's and the consumer's sides share. */
export interface PeeringParts {
  client: KubeClient;
  clusterName: string;
  clusterID: string;
  /** The daemon's. */
  namespace: string;
  /** Undefined for a daemon with no tree. */
  streams: Streams | undefined;
  advertisements: Informer<Advertisement>;
  peerings: Informer<Peering>;
  network(): Promise<OwnNetwork>;
  /** The fleet's time, or for a daemon with no tree its own. */
  nowMs(): number;
}
