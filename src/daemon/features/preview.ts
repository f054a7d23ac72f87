import { deliveryPreviews } from "../../api/delivery-preview.ts";
import { Previews } from "../../delivery/preview/previews.ts";
import { sourceSecretsOf } from "../../delivery/revision/source-secrets.ts";
import { can, OURS } from "../rights.ts";
import { delivery } from "./delivery.ts";
import type { Feature } from "./feature.ts";

/** What `delivery diff` needs of an origin. Deliveries go on without it. */
export const preview: Feature = {
  name: "preview",
  module: "delivery",
  after: [delivery],
  kinds: [deliveryPreviews],
  rights: ({ namespace }) => ({
    toStart: [
      can("get list watch delete", OURS, "deliverypreviews", { namespace }),
      can("patch", OURS, "deliverypreviews/status", { namespace }),
    ],
  }),

  async start({ options, runtime, client, inTree, shared }) {
    if (!inTree || !shared.delivery) throw new Error("it needs an origin of deliveries");
    const { namespace } = options;
    const sources = sourceSecretsOf(client, options);
    const { outlet } = inTree.content;
    await new Previews({ ...shared.delivery, client, namespace, sources, outlet, runtime }).whenSynced();
  },
};
