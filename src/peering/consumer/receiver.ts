import type { KeyObject } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { type Advertisement, advertisements } from "../../api/advertisement.ts";
import { parseCidr } from "../../api/cidr.ts";
import { secretData, secrets } from "../../api/core.ts";
import { condition } from "../../api/meta.ts";
import { type AdvertisementPolicy, advertisementPolicies, PEER_LABEL, POLICY_NAME } from "../../api/peering.ts";
import { withFullGpu } from "../../api/resources.ts";
import { sourceIdentity } from "../../api/source.ts";
import { clusterTargets } from "../../api/target.ts";
import { nodeNameOf } from "../../api/virtual-node.ts";
import { publicKeyOf, unseal } from "../../identity/sealing.ts";
import { Informer } from "../../kube/informer.ts";
import { KeptObjects, type Wanted } from "../../kube/kept-objects.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { timestamp } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import { withoutNulls } from "../../runtime/parse.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { credentialContext } from "../exchange.ts";
import type { PeeringParts } from "../parts.ts";
import type { Intake } from "./intake.ts";
import { type Bid, type Decision, decide, type Rules, rulesOf } from "./policy.ts";

/** A daemon that was itself down gives the senders this long to reach it again. */
const START_GRACE_MS = 120_000;
const RECHECK_MS = 60_000;
const ALL = "all";

/** In the consumer: applies the policy to every offer, and keeps a ClusterTarget for each that it accepts. */
export class Receiver {
  readonly #parts: PeeringParts;
  readonly #intake: Intake;
  readonly #sealingKey: KeyObject;
  readonly #runtime: Runtime;
  readonly #policies: Informer<AdvertisementPolicy>;
  readonly #kept: KeptObjects;
  readonly #decisions: WorkQueue;
  readonly #targets: WorkQueue;
  readonly #startedAtMs: number;

  constructor(parts: PeeringParts, intake: Intake, sealingKey: KeyObject, runtime: Runtime) {
    const { client } = parts;
    this.#parts = parts;
    this.#intake = intake;
    this.#sealingKey = sealingKey;
    this.#runtime = runtime;
    this.#startedAtMs = runtime.clock.wallMs();
    this.#decisions = new WorkQueue({ ...runtime, name: "decisions", reconcile: () => this.#decideAll() });
    this.#targets = new WorkQueue({
      ...runtime,
      name: "peers",
      concurrency: 4,
      reconcile: (name) => this.#keepTarget(name),
    });
    const onChange = (name: string): void => this.#targets.add(name);
    this.#kept = new KeptObjects(
      { client, purpose: "peer", neverAdopts: true, resources: [secrets, clusterTargets], onChange },
      runtime,
    );
    this.#policies = new Informer(client.resource(advertisementPolicies), runtime);
    this.#policies.onChange(() => this.#decisions.add(ALL));
    parts.advertisements.onChange((name, current, previous) => {
      if (!(current?.spec?.offer ?? previous?.spec?.offer)) return;
      this.#decisions.add(ALL);
      onChange(name);
    });
    this.#decisions.add(ALL);
    for (const { metadata } of this.#offers()) onChange(metadata.name);
  }

  #offers(): Advertisement[] {
    const age = ({ metadata }: Advertisement): string => `${metadata.creationTimestamp}/${metadata.name}`;
    const offers = this.#parts.advertisements.values().filter(({ spec }) => spec?.offer);
    return offers.sort((a, b) => (age(a) < age(b) ? -1 : 1));
  }

  /** One turn for all, since the limit on accepted offers and the free ranges are shared. */
  async #decideAll(): Promise<void> {
    await this.#policies.whenSynced();
    const { network, peerings, streams } = this.#parts;
    const rules = await this.#readPolicy();
    const offers = this.#offers();
    if (offers.length === 0) return;
    const nowMs = this.#runtime.clock.wallMs();
    const bids = offers.map((offer): Bid => {
      const { metadata, spec, status } = offer;
      const leftMs = this.#expiresAtMs(offer, nowMs) - nowMs;
      this.#decisions.addAfter(ALL, leftMs > 0 ? Math.min(leftMs, RECHECK_MS) : RECHECK_MS);
      return {
        name: metadata.name,
        path: spec?.offer?.returnServer ? undefined : (this.#intake.pathOf(metadata.name) ?? status?.path),
        cost: spec?.cost,
        podCIDR: spec?.offer?.podCIDR,
        expired: leftMs <= 0,
        unreachable: !streams && !spec?.offer?.returnServer,
        wasAccepted: status?.phase === "Accepted",
        remappedPodCIDR: status?.remappedPodCIDR,
      };
    });
    const { podCIDR, podRanges, nodeAddresses } = await network();
    const stated = peerings.values().flatMap(({ spec }) => parseCidr(spec.podCIDR ?? "") ?? []);
    const own = [...(podCIDR ? [podCIDR] : []), ...podRanges, ...stated];
    const decisions = decide(bids, rules === "invalid" ? undefined : rules, own, nodeAddresses);
    for (const [index, offer] of offers.entries()) {
      const decision = decisions.get(offer.metadata.name);
      // A typo in the policy must not drain every peer.
      const stands = rules === "invalid" && offer.status?.phase === "Accepted" && decision?.phase !== "Expired";
      await this.#show(offer, stands ? undefined : decision, bids[index]?.path, nowMs);
    }
  }

  /** By our own clock: from when we first saw its present generation. */
  #expiresAtMs(offer: Advertisement, nowMs: number): number {
    const ttlMs = (offer.spec?.offer?.ttlSeconds ?? 0) * 1000;
    const seenAtMs = this.#seenAtMs(offer, nowMs);
    const graceEndsAtMs = offer.status?.phase === "Expired" ? 0 : this.#startedAtMs + Math.min(ttlMs, START_GRACE_MS);
    // The stored time is rounded down to a second.
    return Math.max(seenAtMs + ttlMs + 1000, graceEndsAtMs);
  }

  #seenAtMs({ metadata, status }: Advertisement, nowMs: number): number {
    return status?.observedGeneration === metadata.generation
      ? Date.parse(status?.lastUpdateTime ?? "") || nowMs
      : nowMs;
  }

  async #readPolicy(): Promise<Rules | "invalid" | undefined> {
    const policy = this.#policies.get(POLICY_NAME);
    if (!policy) return undefined;
    let [rules, message]: [Rules | "invalid", string] = ["invalid", "it is in force"];
    try {
      rules = rulesOf(policy);
    } catch (error) {
      message = `${messageOf(error)}; until that is mended, no offer is accepted or dropped`;
    }
    const next = {
      type: "Valid",
      status: rules === "invalid" ? "False" : "True",
      reason: rules === "invalid" ? "Invalid" : "Valid",
      message,
    } as const;
    const status = {
      conditions: [condition(policy.status?.conditions, next, timestamp(this.#runtime.clock.wallMs()))],
    };
    if (!isDeepStrictEqual(policy.status, status)) {
      this.#policies.observe(
        await this.#parts.client.resource(advertisementPolicies).updateStatus({ ...policy, status }),
      );
    }
    return rules;
  }

  async #show(
    offer: Advertisement,
    decision: Decision | undefined,
    path: string | undefined,
    nowMs: number,
  ): Promise<void> {
    const { client, clusterName, namespace, advertisements: cache } = this.#parts;
    const { phase, message, remappedPodCIDR } = decision ?? offer.status ?? {};
    const returns = offer.spec?.offer?.returnServer !== undefined;
    const status = withoutNulls({
      phase,
      message,
      remappedPodCIDR,
      path,
      observedGeneration: offer.metadata.generation,
      lastUpdateTime: timestamp(this.#seenAtMs(offer, nowMs)),
      ...(phase === "Accepted" && {
        virtualNode: nodeNameOf({ metadata: { name: targetNameOf(offer) } }),
        ...(returns ? { sealingKey: publicKeyOf(this.#sealingKey) } : { user: sourceIdentity(clusterName, namespace) }),
      }),
    });
    if (!isDeepStrictEqual(offer.status, status))
      cache.observe(await client.resource(advertisements).updateStatus({ ...offer, status }));
  }

  /** It follows the stored decision, so a range is on record before any pod is shown in it. */
  async #keepTarget(name: string): Promise<void> {
    const stored = this.#parts.advertisements.get(name);
    const offer = stored?.spec?.offer;
    if (!stored || !offer || stored.status?.phase !== "Accepted") return this.#kept.keep(name, []);
    if (stored.status.observedGeneration !== stored.metadata.generation || (offer.returnServer && !offer.credential))
      return;
    const { namespace } = this.#parts;
    const metadata = { name: targetNameOf(stored), labels: { [PEER_LABEL]: name } };
    const { remappedPodCIDR } = stored.status;
    const spec = withoutNulls({
      ...(offer.credential ? { kubeconfigSecret: { namespace, name: metadata.name } } : { cluster: name }),
      namespaces: offer.namespaces,
      cost: stored.spec?.cost,
      resources: withFullGpu(offer.resources),
      unschedulable: offer.closing,
      podCIDR: offer.podCIDR && { actual: offer.podCIDR, shown: remappedPodCIDR ?? offer.podCIDR },
    });
    const wanted: Wanted[] = [{ resource: clusterTargets, object: { metadata, spec } }];
    if (offer.credential) {
      const config = unseal(offer.credential, this.#sealingKey, credentialContext(name)).toString();
      wanted.unshift({
        resource: secrets,
        object: { metadata: { ...metadata, namespace }, data: secretData({ config }) },
      });
    }
    await this.#kept.keep(name, wanted);
  }
}

function targetNameOf({ metadata }: Advertisement): string {
  return `peer-${metadata.name}`;
}
