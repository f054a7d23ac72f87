import { type Advertisement, OWN_ADVERTISEMENT } from "../../api/advertisement.ts";
import type { Peering } from "../../api/peering.ts";
import type { Amounts } from "../../kube/amounts.ts";
import { hasFinalizer } from "../../kube/finalizers.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { Alarm } from "../../runtime/alarm.ts";
import { timestamp } from "../../runtime/clock.ts";
import { entry, groupBy } from "../../runtime/collections.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { PeeringParts } from "../parts.ts";
import { Admittance, type Terms } from "./admittance.ts";
import { type Address, Couriers } from "./couriers.ts";
import { ReturnCredential } from "./credential.ts";
import {
  DEFAULT_TTL_SECONDS,
  endsOf,
  isInTree,
  namespacesOf,
  offerTo,
  peerOf,
  type Stage,
  stageOf,
  ttlSecondsOf,
} from "./offer.ts";
import { Relation } from "./relation.ts";
import { PEERING_FINALIZER, StatusWriter } from "./status.ts";

/** How long a consumer has to take its pods away itself. After that, or if it cannot be told, we end them. */
const DRAIN_MS = 60_000;
const TELL_MS = 3000;
const DRAIN_POLL = { firstMs: 250, capMs: 2000 };
/** A timer does not follow a clock that is set. */
const LONGEST_TIMER_MS = 60_000;

/** One consumer's Peerings by stage, and their sum. */
interface Situation extends Record<Stage, Peering[]> {
  /** Active or draining. */
  standing: Peering[];
  offered: Amounts;
}

/**
 * In the provider: sums each consumer's Peerings to one offer. Talking to the consumer and enforcing the terms here
 * have a queue each, so that a consumer which hangs cannot put off the end of its Peering.
 */
export class Broadcaster {
  readonly #parts: PeeringParts;
  readonly #runtime: Runtime;
  readonly #status: StatusWriter;
  readonly #couriers: Couriers;
  readonly #admittance: Admittance;
  readonly #talk: WorkQueue;
  readonly #enforce: WorkQueue;
  readonly #nextStage: Alarm;
  readonly #relations = new Map<string, Relation>();
  readonly #drainingSinceMs = new Map<string, number>();
  /** Consumers that missed the end. We go on trying to tell them until they would have dropped the offer anyway. */
  readonly #untold = new Map<string, { address: Address; untilMs: number }>();

  /** The caches must have synced. */
  constructor(parts: PeeringParts, runtime: Runtime) {
    const { client, namespace, advertisements, peerings } = parts;
    this.#parts = parts;
    this.#runtime = runtime;
    this.#status = new StatusWriter(parts);
    this.#talk = new WorkQueue({
      ...runtime,
      name: "offers",
      concurrency: 64,
      reconcile: (peer) => this.#converse(peer),
    });
    this.#enforce = new WorkQueue({
      ...runtime,
      name: "peerings",
      concurrency: 4,
      reconcile: (peer) => this.#reconcile(peer),
    });
    this.#nextStage = new Alarm(runtime.clock, runtime.signal, () => this.#reviewAll());
    this.#couriers = new Couriers({ ...parts, onChange: (peer) => this.#talk.add(peer) }, runtime);
    this.#admittance = new Admittance(client, namespace, (peer) => this.#enforce.add(peer), runtime);
    peerings.onChange((_name, current, previous) => {
      const { uid, generation } = previous?.metadata ?? {};
      if (current && current.metadata.uid === uid && current.metadata.generation === generation)
        this.#enforce.add(peerOf(current));
      else this.#reviewAll();
    });
    advertisements.onChange((name) => name === OWN_ADVERTISEMENT && this.#reviewAll());
    this.#reviewAll();
  }

  /** All, since what one consumer is promised or gives back changes what the others are offered. */
  #reviewAll(): void {
    const all = this.#status.all();
    for (const peer of new Set([...this.#relations.keys(), ...all.map(peerOf)])) {
      this.#talk.add(peer);
      this.#enforce.add(peer);
    }
    const nowMs = this.#parts.nowMs();
    for (const atMs of all.flatMap((peering) => Object.values(endsOf(peering))))
      if (atMs > nowMs && Number.isFinite(atMs)) this.#nextStage.within(Math.min(atMs - nowMs, LONGEST_TIMER_MS));
  }

  get #own(): Advertisement["spec"] {
    return this.#parts.advertisements.get(OWN_ADVERTISEMENT)?.spec;
  }

  #situationOf(peer: string): Situation {
    const nowMs = this.#parts.nowMs();
    const byStage = groupBy(this.#status.all(), (peering) => stageOf(peering, nowMs));
    const its = (stage: Stage): Peering[] => byStage.get(stage)?.filter((peering) => peerOf(peering) === peer) ?? [];
    const [active, draining] = [its("active"), its("draining")];
    const offered = offerTo(peer, groupBy(byStage.get("active") ?? [], peerOf), this.#own?.resources);
    return { active, draining, over: its("over"), standing: [...active, ...draining], offered };
  }

  async #converse(peer: string): Promise<void> {
    const { active, standing, over, offered } = this.#situationOf(peer);
    const held = [...standing, ...over].find((peering) => this.#status.isHeld(peering));
    // Nothing is offered before the finalizer is there to take it back, or before there are figures.
    if (standing.length > 0 && !(held && this.#own?.resources)) return;
    const address = held?.spec ?? this.#untold.get(peer)?.address;
    if (!address) return;
    const proposal = { standing, closing: active.length === 0, resources: offered, cost: this.#own?.cost };
    const waitMs = await this.#relationWith(peer).converse(() => this.#couriers.of(peer, address), proposal);
    this.#talk.addAfter(peer, waitMs);
    this.#enforce.add(peer);
  }

  async #reconcile(peer: string): Promise<void> {
    const { active, draining, standing, over, offered } = this.#situationOf(peer);
    if (standing.length === 0) return this.#end(peer, over);
    this.#drainingSinceMs.delete(peer);
    this.#untold.delete(peer);
    const unheld = standing.filter((peering) => !hasFinalizer(peering, PEERING_FINALIZER));
    for (const peering of unheld) {
      // This brings the next turn too.
      await this.#status.hold(peering);
      this.#talk.add(peer);
    }
    if (unheld.length > 0) return;

    // Taken with the terms, so that an acceptance which comes meanwhile is not shown before its Sources are there.
    const { verdict, trouble, podCIDR, patienceMs } = this.#relationWith(peer);
    const answer = { verdict, trouble, podCIDR };
    const terms = this.#termsOf(peer, standing, active, offered);
    const problem = await this.#admit(peer, terms);
    // Without figures the offer is empty, which is no reason to evict.
    if (over.some((peering) => this.#status.isHeld(peering)) && draining.length === 0 && this.#own?.resources)
      await this.#admittance.trim(terms);
    if (patienceMs > 0) this.#enforce.addAfter(peer, patienceMs);
    else for (const peering of active) await this.#status.showAnswer(peering, answer, terms, problem);
    for (const peering of draining) {
      const evictsAt = timestamp(endsOf(peering).overAtMs);
      await this.#status.showDraining(peering, `it has expired; its pods are evicted at ${evictsAt}`);
    }
    for (const peering of over) await this.#status.release(peering);
    if (problem) throw new Error(problem);
  }

  /** Gives what went wrong, so that one bad namespace holds up neither the status nor the end. */
  #admit(peer: string, terms: Terms): Promise<string | undefined> {
    return this.#admittance.keep(peer, terms).then(
      () => undefined,
      (error: unknown) => `its pods cannot be let in: ${messageOf(error)}`,
    );
  }

  /** The consumer is told first, and drains its node. Its Sources go once its pods have, or once it has had its time. */
  async #end(peer: string, over: readonly Peering[]): Promise<void> {
    const { clock } = this.#runtime;
    const ending = over.filter((peering) => this.#status.isHeld(peering));
    const [peering] = ending;
    if (peering) {
      if (await this.#isDraining(peer, ending)) return;
      this.#untold.set(peer, { address: peering.spec, untilMs: clock.monotonicMs() + ttlSecondsOf(ending) * 1000 });
    }
    const hadAccess = await this.#admittance.revoke(peer);
    // Its Peerings vanished while this daemon was down, and only its name is left to find it by.
    if (hadAccess && !this.#untold.has(peer) && isInTree(peer)) {
      this.#untold.set(peer, { address: {}, untilMs: clock.monotonicMs() + DEFAULT_TTL_SECONDS * 1000 });
      this.#talk.add(peer);
    }
    for (const ended of over) await this.#status.release(ended);
    this.#drainingSinceMs.delete(peer);
    const untilMs = this.#untold.get(peer)?.untilMs ?? Number.NEGATIVE_INFINITY;
    if (!this.#relations.get(peer)?.isWithdrawn && clock.monotonicMs() < untilMs) return;
    this.#untold.delete(peer);
    this.#couriers.close(peer);
    this.#relations.delete(peer);
  }

  /** While it is, no new pod is let in, and another turn is due. */
  async #isDraining(peer: string, ending: readonly Peering[]): Promise<boolean> {
    const nowMs = this.#runtime.clock.monotonicMs();
    const waitedMs = nowMs - entry(this.#drainingSinceMs, peer, () => nowMs);
    const terms = this.#termsOf(peer, ending, [], new Map());
    const waits = this.#relationWith(peer).isWithdrawn
      ? waitedMs < DRAIN_MS && (await this.#admittance.delegatesOf(terms.user, terms.namespaces)).length > 0
      : waitedMs < TELL_MS;
    if (!waits) return false;
    this.#enforce.addAfter(peer, Math.min(DRAIN_POLL.firstMs + waitedMs / 10, DRAIN_POLL.capMs));
    await this.#admit(peer, terms);
    for (const peering of ending) await this.#status.showDraining(peering, "it has ended, and its pods are leaving");
    return true;
  }

  /** Whom to let in. While the consumer cannot be heard, it is whom we let in before. */
  #termsOf(peer: string, peerings: readonly Peering[], active: readonly Peering[], resources: Amounts): Terms {
    const { credential, verdict } = this.#relationWith(peer);
    const room = { namespaces: namespacesOf(peerings), open: namespacesOf(active), resources };
    if (peerings.some(({ spec }) => spec.returnServer))
      return { ...room, user: credential.user, account: credential.account };
    const prefix = peerings[0]?.spec.cluster === undefined ? "spiffe://" : `spiffe://${peer}/`;
    const users = [verdict?.user, ...peerings.map(({ status }) => status?.user)];
    return { ...room, user: users.find((name) => name?.startsWith(prefix)), account: undefined };
  }

  #relationWith(peer: string): Relation {
    const { clusterName: provider } = this.#parts;
    return entry(this.#relations, peer, () => {
      const credential = new ReturnCredential({ ...this.#parts, clock: this.#runtime.clock, provider, peer });
      return new Relation({ ...this.#parts, peer, credential }, this.#runtime);
    });
  }
}
