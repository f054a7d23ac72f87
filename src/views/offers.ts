import type { Advertisement } from "../api/advertisement.ts";
import type { Peering } from "../api/peering.ts";
import type { Cost, ResourceList } from "../api/resources.ts";

/** An offer, as `peer list` and the dashboard show it. */
export interface Offer {
  direction: "received" | "made";
  /** The other cluster. One that is reached by a kubeconfig goes by the name of the Peering. */
  cluster: string;
  /** For one made, the Peering's name. */
  peering?: string;
  phase: string;
  message: string | undefined;
  resources: ResourceList;
  cost?: Cost | undefined;
  namespaces: string[];
  podCIDR: string | undefined;
  remappedPodCIDR: string | undefined;
  virtualNode?: string | undefined;
}

export function offersOf(received: readonly Advertisement[], made: readonly Peering[]): Offer[] {
  return [
    ...received.flatMap(({ metadata, spec, status }): Offer | [] => {
      if (!spec?.offer) return [];
      const { resources, namespaces, podCIDR } = spec.offer;
      const { phase = "Pending", message, remappedPodCIDR, virtualNode } = status ?? {};
      const terms = { resources, cost: spec.cost, namespaces, podCIDR, remappedPodCIDR, virtualNode };
      return { direction: "received", cluster: metadata.name, phase, message, ...terms };
    }),
    ...made.map((peering): Offer => {
      const { phase = "Pending", message, offered = {}, podCIDR, remappedPodCIDR } = peering.status ?? {};
      const terms = { resources: offered, namespaces: peering.spec.namespaces, podCIDR, remappedPodCIDR };
      return {
        direction: "made",
        cluster: peering.spec.cluster ?? peering.metadata.name,
        peering: peering.metadata.name,
        phase,
        message,
        ...terms,
      };
    }),
  ];
}
