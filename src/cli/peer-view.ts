import { advertisements } from "../api/advertisement.ts";
import { peerings } from "../api/peering.ts";
import type { Cost, ResourceList } from "../api/resources.ts";
import type { KubeClient } from "../kube/client.ts";
import { tableLines } from "./output.ts";

/** An offer, as `peer list` shows it. */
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

export async function readOffers(client: KubeClient): Promise<Offer[]> {
  const [received, made] = await Promise.all([
    client.resource(advertisements).list(),
    client.resource(peerings).list(),
  ]);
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

export function offerLines(offers: readonly Offer[]): string[] {
  const rows = offers.map(({ direction, cluster, phase, message = "", resources, podCIDR = "", ...offer }) => [
    direction === "received" ? `from ${cluster}` : `to ${cluster}`,
    phase,
    ...["cpu", "memory", "gpu"].map((name) => String(resources[name] ?? "")),
    offer.remappedPodCIDR ? `${podCIDR} as ${offer.remappedPodCIDR}` : podCIDR,
    offer.virtualNode ?? "",
    message,
  ]);
  return tableLines(["OFFER", "PHASE", "CPU", "MEMORY", "GPU", "POD RANGE", "NODE", "MESSAGE"], rows);
}
