import { advertisements } from "../api/advertisement.ts";
import { peerings } from "../api/peering.ts";
import { openSealingKey } from "../identity/sealing.ts";
import { clusterIdOf } from "../kube/cluster-id.ts";
import { Informer } from "../kube/informer.ts";
import { keepTrying } from "../runtime/retry.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { Store } from "../state/store.ts";
import { Intake } from "./consumer/intake.ts";
import { Receiver } from "./consumer/receiver.ts";
import { OFFER_SERVICE } from "./exchange.ts";
import { type OwnNetwork, readOwnNetwork } from "./own-network.ts";
import type { PeeringParts } from "./parts.ts";
import { Broadcaster } from "./provider/broadcaster.ts";
import { ties as tieKind } from "./provider/tie.ts";
import { Records } from "./records.ts";

const NETWORK_GOOD_FOR_MS = 30_000;

interface PeeringOptions extends Pick<PeeringParts, "client" | "clusterName" | "namespace" | "streams" | "nowMs"> {
  store: Store;
}

/** Starts this cluster's part as a provider and as a consumer. */
export async function startPeering(options: PeeringOptions, runtime: Runtime): Promise<void> {
  const { client, store, streams } = options;
  const { clock } = runtime;
  const caches = {
    advertisements: new Informer(client.resource(advertisements), runtime),
    peerings: new Informer(client.resource(peerings), runtime),
  };
  const ties = new Records(store, tieKind, runtime);
  const [clusterID, sealingKey] = await Promise.all([
    clusterIdOf(client, runtime),
    keepTrying("prepare to peer", runtime, () => openSealingKey(store)),
    keepTrying("recall the consumers", runtime, () => ties.load()),
    caches.advertisements.whenSynced(),
    caches.peerings.whenSynced(),
  ]);
  let known: { network: OwnNetwork; untilMs: number } | undefined;
  const network = async (): Promise<OwnNetwork> => {
    if (!known || clock.monotonicMs() > known.untilMs)
      known = { network: await readOwnNetwork(client), untilMs: clock.monotonicMs() + NETWORK_GOOD_FOR_MS };
    return known.network;
  };
  const parts = { ...options, ...caches, clusterID, network };
  const intake = new Intake(parts, runtime);
  streams?.serve(OFFER_SERVICE, (stream, sender) => void intake.serve(stream, sender));
  new Receiver(parts, intake, sealingKey, runtime);
  new Broadcaster(parts, ties, runtime);
}
