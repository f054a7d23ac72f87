import * as z from "zod";
import { digestOf } from "../runtime/digest.ts";
import { clusterName } from "./cluster.ts";
import { GROUP, type Kind } from "./kind.ts";
import { labelSelectorSchema } from "./label-selector.ts";
import { conditionsSchema, type KubeObject, time } from "./meta.ts";
import { cidrSchema, costSchema, resourceListSchema } from "./resources.ts";

/** On what a peering made, and on the pods that run under one: the other cluster. */
export const PEER_LABEL = `${GROUP}/peer`;
/** The broker picks only among Clusters that have it set to `true`. */
export const PROVIDER_LABEL = `${GROUP}/provider`;
/** On a Peering that the broker made: the UID of its Reservation. */
export const RESERVATION_LABEL = `${GROUP}/reservation`;
/** On a DelegatePod that the offer no longer covers: the time at which the provider ends it, unless it has left. */
export const LEAVE_ANNOTATION = `${GROUP}/leave`;
export const POLICY_NAME = "default";
/** The five minutes for which a consumer honours disruption budgets, and one for the news and the last pods. */
export const PEERING_DRAIN_SECONDS = 360;

/** The ClusterTarget that stands for a provider's accepted offer. */
export function peerTargetName(provider: string): string {
  return `peer-${provider}`;
}

const apiVersion = `${GROUP}/v1alpha1`;
const namespaces = z.array(clusterName).min(1).max(256);
const graceSeconds = z
  .int()
  .min(0)
  .max(7 * 86_400)
  .optional();

function rules(...pairs: [rule: string, message: string][]): Record<string, unknown> {
  return { "x-kubernetes-validations": pairs.map(([rule, message]) => ({ rule, message })) };
}

export const kubeconfigSource = z.object({
  namespace: z.string().max(63).describe("Its namespace."),
  name: z.string().max(253).describe("Its name."),
  key: z.string().max(253).optional().describe("The key that holds the kubeconfig. The default is config."),
  context: z.string().optional().describe("The context to use."),
});

const peeringSchema = z
  .object({
    spec: z
      .object({
        cluster: clusterName.optional().describe("The consumer, as a cluster of this fleet."),
        kubeconfigSecret: kubeconfigSource.optional().describe("A Secret with a kubeconfig for the consumer."),
        kubeconfigConfigMap: kubeconfigSource.optional().describe("A ConfigMap with a kubeconfig for the consumer."),
        sharePercent: z
          .int()
          .min(1)
          .max(100)
          .optional()
          .describe("The share of this cluster's free resources to offer."),
        resources: resourceListSchema.optional().describe("A fixed amount to offer, as far as it is free."),
        namespaces: namespaces.describe("Where the consumer's pods may run."),
        podCIDR: cidrSchema
          .optional()
          .describe("This cluster's pod range. By default, the smallest that covers its nodes'."),
        expiresAt: time.optional().describe("From then on no new pod is taken, even if the consumer cannot be told."),
        graceSeconds: graceSeconds.describe("How long after expiresAt the running pods are evicted. The default is 0."),
        drainSeconds: z
          .int()
          .min(0)
          .max(86_400)
          .optional()
          .describe("How long the consumer has to evict its pods, before they are ended here. The default is 360."),
        ttlSeconds: z
          .int()
          .min(1)
          .max(30 * 86_400)
          .optional()
          .describe("How long the consumer keeps an offer that is not refreshed. The default is 3600."),
        returnServer: z
          .string()
          .max(512)
          .regex(/^https:\/\/[!-~]+$/)
          .optional()
          .describe("With a kubeconfig: the URL at which the consumer reaches this cluster's API."),
        returnCA: z
          .string()
          .max(65_536)
          .optional()
          .describe("The CA of returnServer, in PEM. By default, the one that this daemon trusts for its API."),
      })
      .meta(
        rules(
          [
            "[has(self.cluster), has(self.kubeconfigSecret), has(self.kubeconfigConfigMap)].exists_one(way, way)",
            "set exactly one of cluster, kubeconfigSecret and kubeconfigConfigMap",
          ],
          ["has(self.sharePercent) != has(self.resources)", "set either sharePercent or resources"],
          ["!(has(self.cluster) && has(self.returnServer))", "returnServer is only for a peering by kubeconfig"],
          // The Peering is the only record of whom an offer must be withdrawn from.
          [
            ["cluster", "kubeconfigSecret", "kubeconfigConfigMap"]
              .map((way) => `(has(self.${way}) && has(oldSelf.${way}) && self.${way} == oldSelf.${way})`)
              .join(" || "),
            "the consumer cannot be changed; create another Peering",
          ],
        ),
      )
      .describe("What to offer, and to whom."),
    status: z
      .object({
        phase: z
          .enum(["Pending", "Accepted", "Refused", "Draining", "Expired"])
          .optional()
          .describe("The consumer's answer. Draining once it has ended and its pods are leaving."),
        message: z.string().optional().describe("Why."),
        offered: resourceListSchema.optional().describe("The offer, summed over all Peerings to this consumer."),
        podCIDR: z.string().optional().describe("The pod range that was offered."),
        remappedPodCIDR: z
          .string()
          .optional()
          .describe("The range under which the consumer knows these pods, if that differs."),
        user: z.string().optional().describe("Who the consumer is in this cluster."),
        conditions: conditionsSchema.optional().describe("Connected says whether the consumer has the latest offer."),
      })
      .optional()
      .describe("What the consumer made of the offer."),
  })
  .describe("Offers this cluster's resources to another, and lets its pods in.");

export type Peering = KubeObject & z.infer<typeof peeringSchema>;

const BY_KUBECONFIG = "kubeconfig.";

/** The consumer: its name in the fleet, or a name for its kubeconfig that no cluster can have. */
export function peerOf({ spec }: Peering): string {
  if (spec.cluster !== undefined) return spec.cluster;
  const { namespace, name, key = "config", context } = spec.kubeconfigSecret ?? spec.kubeconfigConfigMap ?? {};
  return `${BY_KUBECONFIG}${digestOf(JSON.stringify([!spec.kubeconfigSecret, namespace, name, key, context])).slice(0, 16)}`;
}

export function isInTree(peer: string): boolean {
  return !peer.startsWith(BY_KUBECONFIG);
}

export const peerings: Kind<Peering> = {
  apiVersion,
  kind: "Peering",
  plural: "peerings",
  namespaced: false,
  schema: peeringSchema,
  columns: [
    { name: "Consumer", type: "string", jsonPath: ".spec.cluster" },
    { name: "Phase", type: "string", jsonPath: ".status.phase" },
    { name: "CPU", type: "string", jsonPath: ".status.offered.cpu" },
    { name: "Memory", type: "string", jsonPath: ".status.offered.memory" },
    { name: "Remapped", type: "string", jsonPath: ".status.remappedPodCIDR" },
    { name: "Message", type: "string", jsonPath: ".status.message", priority: 1 },
  ],
};

const policySchema = z
  .object({
    spec: z
      .object({
        accept: z.string().optional().describe('A selector for the senders to accept, such as "eu/**, paris".'),
        refuse: z.string().optional().describe("A selector for the senders to refuse. It wins over accept."),
        maxAccepted: z
          .int()
          .min(0)
          .optional()
          .describe("The most offers to accept. Those accepted already keep their place."),
        maxCost: costSchema
          .optional()
          .describe("Refuses an offer with a higher price, or with prices in another currency."),
        reservedSubnets: z.array(cidrSchema).max(256).optional().describe("Ranges that no peer's pods may appear in."),
      })
      .optional()
      .describe("Which offers to take."),
    status: z
      .object({
        conditions: conditionsSchema.optional().describe("Valid is False if a selector or subnet cannot be read."),
      })
      .optional()
      .describe("Whether the policy is in force."),
  })
  .meta(rules([`self.metadata.name == '${POLICY_NAME}'`, `the policy must be named ${POLICY_NAME}`]))
  .describe("Decides on other clusters' offers. Without one, they all stay Pending.");

export type AdvertisementPolicy = KubeObject & z.infer<typeof policySchema>;

export const advertisementPolicies: Kind<AdvertisementPolicy> = {
  apiVersion,
  kind: "AdvertisementPolicy",
  plural: "advertisementpolicies",
  namespaced: false,
  schema: policySchema,
  columns: [
    { name: "Accept", type: "string", jsonPath: ".spec.accept" },
    { name: "Refuse", type: "string", jsonPath: ".spec.refuse" },
    { name: "Valid", type: "string", jsonPath: '.status.conditions[?(@.type=="Valid")].status' },
  ],
};

const reservationSchema = z
  .object({
    spec: z
      .object({
        requester: clusterName.describe("The cluster that gets the resources."),
        requestedResources: resourceListSchema.describe("How much. gpu and nvidia.com/gpu are the same."),
        namespaces: namespaces.describe("Where its pods may run in the provider."),
        clusterSelector: z.string().optional().describe("Narrows the providers, by name or home path."),
        clusterLabelSelector: labelSelectorSchema.optional().describe("Narrows the providers, by label."),
        duration: z
          .string()
          .max(32)
          .optional()
          .describe("How long from the booking, such as 2h. Without it, until deleted."),
        graceSeconds: graceSeconds.describe("At the end no new pod is placed. Those running are evicted after this."),
        priority: z.int().optional().describe("Of those that wait, the higher goes first."),
      })
      .describe("What is wanted. Once it is booked, edits have no effect."),
    status: z
      .object({
        phase: z
          .enum(["Pending", "Reserved", "Active", "Released", "Failed"])
          .optional()
          .describe("Reserved once a provider is booked, and Active once the requester has accepted its offer."),
        message: z.string().optional().describe("Why."),
        provider: z.string().optional().describe("The cluster that is booked."),
        expiresAt: time.optional().describe("When it ends."),
        booked: z
          .object({
            requester: z.string().describe("For whom."),
            resources: resourceListSchema.describe("How much."),
            namespaces: z.array(z.string()).describe("Where."),
            graceSeconds: z.int().describe("For how long after the end."),
          })
          .optional()
          .describe("The booking. The broker keeps no other record of it."),
        conditions: conditionsSchema.optional().describe("Ready is True while it is Active."),
      })
      .optional()
      .describe("What the broker has done."),
  })
  .describe("Asks the root to find resources for a cluster, and to peer it with their provider.");

export type Reservation = KubeObject & z.infer<typeof reservationSchema>;

export const reservations: Kind<Reservation> = {
  apiVersion,
  kind: "Reservation",
  plural: "reservations",
  namespaced: false,
  schema: reservationSchema,
  columns: [
    { name: "Requester", type: "string", jsonPath: ".spec.requester" },
    { name: "Phase", type: "string", jsonPath: ".status.phase" },
    { name: "Provider", type: "string", jsonPath: ".status.provider" },
    { name: "Expires", type: "string", jsonPath: ".status.expiresAt" },
    { name: "Message", type: "string", jsonPath: ".status.message", priority: 1 },
  ],
};
