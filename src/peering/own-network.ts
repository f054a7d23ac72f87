import { type Cidr, covering, parseCidr } from "../api/cidr.ts";
import { isVirtual, type Node, nodes } from "../api/workloads.ts";
import type { KubeClient } from "../kube/client.ts";
import { isRecord } from "../runtime/parse.ts";

export interface OwnNetwork {
  /** The smallest range that covers the nodes' pod ranges, where they state any. */
  podCIDR: Cidr | undefined;
  podRanges: Cidr[];
  nodeAddresses: Cidr[];
}

/** It changes seldom and matters only while there are peers, so it is read when needed rather than watched. */
export async function readOwnNetwork(client: KubeClient): Promise<OwnNetwork> {
  const network: OwnNetwork = { podCIDR: undefined, podRanges: [], nodeAddresses: [] };
  for await (const { items } of client.resource(nodes).pages()) {
    for (const node of items.filter((item) => !isVirtual(item))) {
      network.podRanges.push(...(node.spec?.podCIDRs ?? []).flatMap((text) => parseCidr(text) ?? []));
      network.nodeAddresses.push(...addressesOf(node));
    }
  }
  return { ...network, podCIDR: covering(network.podRanges) };
}

function addressesOf({ status }: Node): Cidr[] {
  const addresses = Array.isArray(status?.addresses) ? status.addresses.filter(isRecord) : [];
  return addresses.flatMap(({ address }) => parseCidr(`${address}/${String(address).includes(":") ? 64 : 24}`) ?? []);
}
