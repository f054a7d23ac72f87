import { advertisements } from "../api/advertisement.ts";
import { peerings } from "../api/peering.ts";
import type { KubeClient } from "../kube/client.ts";
import { type Offer, offersOf } from "../views/offers.ts";
import { tableLines } from "./output.ts";

export async function readOffers(client: KubeClient): Promise<Offer[]> {
  const [received, made] = await Promise.all([
    client.resource(advertisements).list(),
    client.resource(peerings).list(),
  ]);
  return offersOf(received, made);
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
