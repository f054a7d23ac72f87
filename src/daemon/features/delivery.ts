import { crdNameOf } from "../../api/crd.ts";
import { deliveries } from "../../api/delivery.ts";
import { DELIVERY_TOPIC } from "../../delivery/order.ts";
import { openKubernetes } from "../../delivery/origin/kubernetes.ts";
import { startOrigin } from "../../delivery/origin/origin.ts";
import { INTERVALS } from "../../tree/context.ts";
import { can, OURS } from "../rights.ts";
import { mirror, originFleet } from "./commands.ts";
import type { Feature } from "./feature.ts";

/** Makes this cluster an origin of Deliveries. Receiving them is no part of it. */
export const delivery: Feature = {
  name: "delivery",
  module: "delivery",
  after: [mirror],
  kinds: [deliveries],
  rights: ({ namespace }) => ({
    toStart: [
      can("get list watch patch", OURS, "deliveries"),
      can("update", OURS, "deliveries/status"),
      can("get list watch create update delete", "", "secrets", { namespace }),
      // By these it tells the deletion of a Delivery from that of all around it.
      can("get", "apiextensions.k8s.io", "customresourcedefinitions", { names: [crdNameOf(deliveries)] }),
      can("get", "", "namespaces", { names: [namespace] }),
    ],
    optional: {
      Events: [can("create", "", "events")],
      "surviving a deleted CRD": [can("create update", OURS, "deliveries")],
    },
  }),

  async start({ options, runtime, client, inTree, shared }) {
    if (!inTree || !shared.directory) throw new Error("it needs a tree");
    const { tree, assignments, content } = inTree;
    const fleet = originFleet(tree, shared.directory, shared.mirror);
    const kubernetes = await openKubernetes(client, options, runtime);
    const assigner = await assignments.assigner(DELIVERY_TOPIC, fleet);
    shared.delivery = { assigner, fleet };
    await startOrigin({
      ...kubernetes,
      runtime,
      fleet,
      assigner,
      outlet: content.outlet,
      nowMs: () => tree.time.nowMs(),
      warmUpMs: tree.heartbeatMs * INTERVALS.reassembly,
    });
  },
};
