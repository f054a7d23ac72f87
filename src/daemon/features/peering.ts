import { ROOT } from "../../api/cluster.ts";
import { advertisementPolicies, peerings, reservations as reservationKind } from "../../api/peering.ts";
import { KubeClient } from "../../kube/client.ts";
import { startBroker } from "../../peering/broker/broker.ts";
import { startPeering } from "../../peering/peering.ts";
import { entry } from "../../runtime/collections.ts";
import { principalHeader } from "../../tree/api-transport.ts";
import { ADMIRALTY, can, FLUIDOS, OURS } from "../rights.ts";
import { advertise } from "./advertise.ts";
import type { Feature } from "./feature.ts";
import { offload } from "./offload.ts";

/** A provider's audit log shows the broker as `fleet:root:` and this. */
const BROKER = principalHeader({ kind: "user", name: "system:clustercontroller:broker", groups: [], verbs: ["admin"] });

export const peering: Feature = {
  name: "peering",
  module: "peering",
  after: [advertise, offload],
  kinds: [peerings, advertisementPolicies],
  rights: ({ namespace }) => ({
    toStart: [
      can("list watch update", OURS, "peerings"),
      can("list watch", OURS, "advertisementpolicies"),
      can("update", OURS, "peerings/status advertisementpolicies/status"),
      can("patch delete", FLUIDOS, "advertisements"),
      can("create patch delete", ADMIRALTY, "sources clustertargets"),
      can("list watch", "", "serviceaccounts"),
    ],
    toWorkFully: [
      can("create patch delete", "", "serviceaccounts secrets", { namespace }),
      can("create", "", "serviceaccounts/token", { namespace }),
    ],
    optional: { "surviving a deleted CRD": [can("create", OURS, "peerings advertisementpolicies")] },
  }),

  start({ options: { name: clusterName, namespace }, runtime, client, store, inTree, inBackground }) {
    const nowMs = (): number => inTree?.tree.time.nowMs() ?? runtime.clock.wallMs();
    inBackground(startPeering({ client, store, clusterName, namespace, streams: inTree?.streams, nowMs }, runtime));
  },
};

/** The broker. The root need not peer itself. */
export const reservations: Feature = {
  name: "reservations",
  module: "peering",
  isFor: ({ name, standalone }) => name === ROOT && !standalone,
  kinds: [reservationKind, peerings],
  rights: () => ({
    toStart: [can("list watch update", OURS, "reservations"), can("update", OURS, "reservations/status")],
    toWorkFully: [can("get create delete", OURS, "peerings")],
    optional: { "surviving a deleted CRD": [can("create", OURS, "reservations")] },
  }),

  start({ runtime, client, store, inTree, shared: { directory } }) {
    if (!inTree?.figures || !directory) throw new Error("it needs the root of a tree");
    const { tree, transport, figures } = inTree;
    const clients = new Map<string, KubeClient>([[ROOT, client]]);
    const isFresh = (name: string): boolean =>
      figures.hasHeardFrom(name) && (name === ROOT || !!tree.router.routes.get(name));
    const clientOf = (name: string): KubeClient =>
      entry(clients, name, () => new KubeClient(transport.connection(name, BROKER), { ...runtime, meter: undefined }));
    startBroker({ client, store, directory, isFresh, clientOf }, runtime);
  },
};
