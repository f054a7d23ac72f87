import type { KeyObject } from "node:crypto";
import { type Advertisement, advertisements } from "../../api/advertisement.ts";
import { type Cidr, parseCidr } from "../../api/cidr.ts";
import { secretData, secrets } from "../../api/core.ts";
import { condition, oldestFirst } from "../../api/meta.ts";
import {
  type AdvertisementPolicy,
  advertisementPolicies,
  PEER_LABEL,
  POLICY_NAME,
  peerTargetName,
} from "../../api/peering.ts";
import { withFullGpu } from "../../api/resources.ts";
import { sourceIdentity } from "../../api/source.ts";
import { type ClusterTarget, clusterTargets, TARGET_FINALIZER } from "../../api/target.ts";
import { nodeNameOf } from "../../api/virtual-node.ts";
import { publicKeyOf, unseal } from "../../identity/sealing.ts";
import { Informer } from "../../kube/informer.ts";
import { KeptObjects, type Wanted } from "../../kube/kept-objects.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { writeStatus } from "../../kube/status.ts";
import { timestamp } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import { withoutNulls } from "../../runtime/parse.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { credentialContext } from "../exchange.ts";
import type { PeeringParts } from "../parts.ts";
import { Freshness } from "./freshness.ts";
import type { Intake } from "./intake.ts";
import { type Bid, type Decision, decide, holdingRules, type Rules, rulesOf } from "./policy.ts";

const RECHECK_MS = 60_000;
/** An offer that has expired is shown for this long, and then removed. */
const EXPIRED_KEPT_MS = 3_600_000;
const ALL = "all";

/** In the consumer: applies the policy to every offer, and keeps a ClusterTarget for each that it accepts. */
export class Receiver {
  readonly #parts: PeeringParts;
  readonly #intake: Intake;
  readonly #sealingKey: KeyObject;
  readonly #runtime: Runtime;
  readonly #policies: Informer<AdvertisementPolicy>;
  readonly #made: Informer<ClusterTarget>;
  readonly #kept: KeptObjects;
  readonly #decisions: WorkQueue;
  readonly #targets: WorkQueue;
  readonly #freshness: Freshness;

  constructor(parts: PeeringParts, intake: Intake, sealingKey: KeyObject, runtime: Runtime) {
    const { client } = parts;
    this.#parts = parts;
    this.#intake = intake;
    this.#sealingKey = sealingKey;
    this.#runtime = runtime;
    this.#freshness = new Freshness(runtime.clock);
    this.#decisions = new WorkQueue({ ...runtime, name: "decisions", reconcile: () => this.#decideAll() });
    this.#targets = new WorkQueue({
      ...runtime,
      name: "peers",
      concurrency: 4,
      reconcile: (name) => this.#keepTarget(name),
    });
    const onChange = (name: string): void => this.#targets.add(name);
    // A ClusterTarget needs its Secret to take its pods away.
    this.#kept = new KeptObjects(
      {
        client,
        purpose: "peer",
        neverAdopts: true,
        resources: [clusterTargets, secrets],
        removesInTurn: true,
        onChange,
      },
      runtime,
    );
    this.#policies = new Informer(client.resource(advertisementPolicies), runtime);
    this.#policies.onChange(() => this.#decisions.add(ALL));
    this.#made = new Informer(client.resource(clusterTargets), { ...runtime, labelSelector: PEER_LABEL });
    this.#made.onChange((_name, current) => current || this.#decisions.add(ALL));
    parts.advertisements.onChange((name, current, previous) => {
      if (!(current?.spec?.offer ?? previous?.spec?.offer)) return;
      this.#decisions.add(ALL);
      onChange(name);
    });
    this.#decisions.add(ALL);
    for (const { metadata } of this.#offers()) onChange(metadata.name);
  }

  #offers(): Advertisement[] {
    const offers = this.#parts.advertisements.values().filter(({ spec }) => spec?.offer);
    return offers.sort(oldestFirst);
  }

  /** One turn for all, since the limit on accepted offers and the free ranges are shared. */
  async #decideAll(): Promise<void> {
    await Promise.all([this.#policies.whenSynced(), this.#made.whenSynced()]);
    const policy = this.#policies.get(POLICY_NAME);
    const offers = this.#offers();
    let rules: Rules | undefined;
    let problem: string | undefined;
    try {
      rules = policy && rulesOf(policy);
    } catch (error) {
      // A typo in the policy must not drain every peer.
      const accepted = offers.filter(({ status }) => status?.phase === "Accepted").map(({ metadata }) => metadata.name);
      rules = holdingRules(accepted, policy?.spec?.reservedSubnets);
      problem = messageOf(error);
    }
    await this.#answer(offers, rules);
    // Last, so that whoever sees this generation observed sees its answers too.
    if (policy) await this.#showPolicy(policy, problem);
  }

  async #answer(offers: readonly Advertisement[], rules: Rules | undefined): Promise<void> {
    const { network, peerings } = this.#parts;
    const cases = this.#freshness.review(offers).map((lease) => {
      this.#decisions.addAfter(ALL, lease.leftMs > 0 ? Math.min(lease.leftMs, RECHECK_MS) : RECHECK_MS);
      return { ...lease, bid: this.#bidOf(lease.offer, lease.leftMs <= 0) };
    });
    if (cases.length === 0) return;
    const { podCIDR, podRanges, nodeAddresses } = await network();
    const stated = peerings.values().flatMap(({ spec }) => parseCidr(spec.podCIDR ?? "") ?? []);
    const own = [...(podCIDR ? [podCIDR] : []), ...podRanges, ...stated];
    const bids = cases.map(({ bid }) => bid);
    const decisions = decide(bids, rules, own, nodeAddresses, this.#rangesInUse());
    // A sender that keeps rewriting its offer must not hold up the answers to the others.
    const failures: unknown[] = [];
    for (const { offer, bid, seenAt } of cases) {
      const answered =
        bid.expired && this.#isAbandoned(offer, seenAt)
          ? this.#remove(offer)
          : this.#show(offer, decisions.get(bid.name), bid.path, seenAt);
      await answered.catch((error: unknown) => failures.push(error));
    }
    if (failures.length > 0) throw failures[0];
  }

  #rangesInUse(): Map<string, Cidr> {
    const ranges = new Map<string, Cidr>();
    for (const { metadata, spec } of this.#made.values()) {
      const range = parseCidr(spec.podCIDR?.shown ?? "");
      if (range) ranges.set(metadata.labels?.[PEER_LABEL] ?? "", range);
    }
    return ranges;
  }

  /** The mapping of a node that is still there, whatever has become of its offer. */
  #mappingOf(name: string): { podCIDR: string | undefined; remappedPodCIDR: string | undefined } {
    const { actual, shown } = this.#made.get(peerTargetName(name))?.spec.podCIDR ?? {};
    return { podCIDR: actual, remappedPodCIDR: shown === actual ? undefined : shown };
  }

  #isAbandoned({ metadata, spec, status }: Advertisement, seenAt: string): boolean {
    if (status?.phase !== "Expired" || this.#made.get(peerTargetName(metadata.name))) return false;
    const expiredAtMs = Date.parse(seenAt) + (spec?.offer?.ttlSeconds ?? 0) * 1000;
    return this.#runtime.clock.wallMs() > expiredAtMs + EXPIRED_KEPT_MS;
  }

  async #remove({ metadata: { name, uid, resourceVersion } }: Advertisement): Promise<void> {
    await this.#parts.client.resource(advertisements).delete(name, { uid, resourceVersion });
  }

  #bidOf({ metadata, spec, status }: Advertisement, expired: boolean): Bid {
    const held = status?.phase === "Accepted" ? status : this.#mappingOf(metadata.name);
    return {
      name: metadata.name,
      path: spec?.offer?.returnServer ? undefined : (this.#intake.pathOf(metadata.name) ?? status?.path),
      cost: spec?.cost,
      podCIDR: spec?.offer?.podCIDR,
      expired,
      unreachable: !this.#parts.streams && !spec?.offer?.returnServer,
      wasAccepted: status?.phase === "Accepted",
      acceptedPodCIDR: held.podCIDR,
      remappedPodCIDR: held.remappedPodCIDR,
    };
  }

  async #showPolicy(policy: AdvertisementPolicy, problem: string | undefined): Promise<void> {
    const next = {
      type: "Valid",
      status: problem ? "False" : "True",
      reason: problem ? "Invalid" : "Valid",
      message: problem ? `${problem}; until that is mended, no offer is accepted or dropped` : "it is in force",
      observedGeneration: policy.metadata.generation,
    } as const;
    const status = {
      conditions: [condition(policy.status?.conditions, next, timestamp(this.#runtime.clock.wallMs()))],
    };
    await writeStatus(this.#parts.client.resource(advertisementPolicies), this.#policies, policy, status);
  }

  async #show(
    offer: Advertisement,
    decision: Decision | undefined,
    path: string | undefined,
    seenAt: string,
  ): Promise<void> {
    const { client, clusterName, namespace, advertisements: cache } = this.#parts;
    const { phase, message } = decision ?? {};
    const { remappedPodCIDR } = decision?.phase === "Accepted" ? decision : this.#mappingOf(offer.metadata.name);
    const returns = Boolean(offer.spec?.offer?.returnServer);
    const status = {
      phase,
      message,
      remappedPodCIDR,
      path,
      observedGeneration: offer.metadata.generation,
      lastUpdateTime: seenAt,
      ...(phase === "Accepted" && {
        podCIDR: offer.spec?.offer?.podCIDR,
        virtualNode: nodeNameOf({ metadata: { name: peerTargetName(offer.metadata.name) } }),
        ...(returns ? { sealingKey: publicKeyOf(this.#sealingKey) } : { user: sourceIdentity(clusterName, namespace) }),
      }),
    };
    await writeStatus(client.resource(advertisements), cache, offer, status);
  }

  /** It follows the stored decision, so a range is on record before any pod is shown in it. */
  async #keepTarget(name: string): Promise<void> {
    const stored = this.#parts.advertisements.get(name);
    const offer = stored?.spec?.offer;
    if (!stored || !offer || stored.status?.phase !== "Accepted") {
      await this.#kept.keep(name, []);
      return;
    }
    if (stored.status.observedGeneration !== stored.metadata.generation || (offer.returnServer && !offer.credential))
      return;
    const { namespace } = this.#parts;
    const metadata = { name: peerTargetName(name), labels: { [PEER_LABEL]: name } };
    const { remappedPodCIDR } = stored.status;
    const spec = withoutNulls({
      ...(offer.returnServer ? { kubeconfigSecret: { namespace, name: metadata.name } } : { cluster: name }),
      namespaces: offer.namespaces,
      cost: stored.spec?.cost,
      resources: withFullGpu(offer.resources),
      unschedulable: offer.closing,
      podCIDR: offer.podCIDR && { actual: offer.podCIDR, shown: remappedPodCIDR ?? offer.podCIDR },
    });
    // The offload module would add the finalizer, but with a write that the virtual node has to wait for.
    const target = { metadata: { ...metadata, finalizers: [TARGET_FINALIZER] }, spec };
    const wanted: Wanted[] = [{ resource: clusterTargets, object: target }];
    if (offer.returnServer && offer.credential) {
      const config = unseal(offer.credential, this.#sealingKey, credentialContext(name)).toString();
      wanted.unshift({
        resource: secrets,
        object: { metadata: { ...metadata, namespace }, data: secretData({ config }) },
      });
    }
    await this.#kept.keep(name, wanted);
  }
}
