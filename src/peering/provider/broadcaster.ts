import { type Advertisement, OWN_ADVERTISEMENT } from "../../api/advertisement.ts";
import { firstUidOf } from "../../api/meta.ts";
import { isInTree, type Peering, peerOf } from "../../api/peering.ts";
import type { Amounts } from "../../kube/amounts.ts";
import { hasFinalizer } from "../../kube/finalizers.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { Alarm } from "../../runtime/alarm.ts";
import { timestamp } from "../../runtime/clock.ts";
import { entry, groupBy } from "../../runtime/collections.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { PeeringParts } from "../parts.ts";
import type { Records } from "../records.ts";
import { Admittance, type Terms } from "./admittance.ts";
import { Couriers } from "./couriers.ts";
import { ReturnCredential } from "./credential.ts";
import { DEFAULT_TTL_SECONDS, drainSecondsOf, endsOf, namespacesOf, offerTo, type Stage, stageOf } from "./offer.ts";
import { Relation } from "./relation.ts";
import { shed } from "./shedding.ts";
import { PEERING_FINALIZER, StatusWriter } from "./status.ts";
import { type Tie, tieOf } from "./tie.ts";

/** How long the end waits to tell a consumer that has no pods here. It is still told afterwards. */
const TELL_MS = 3000;
const DRAIN_POLL = { firstMs: 250, capMs: 2000 };
/** A timer does not follow a clock that is set. */
const LONGEST_TIMER_MS = 60_000;
const LEAVING = "it has ended, and its pods are leaving";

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
  readonly #ties: Records<Tie>;

  /** The caches must have synced, and the ties be loaded. */
  constructor(parts: PeeringParts, ties: Records<Tie>, runtime: Runtime) {
    const { client, namespace, advertisements, peerings } = parts;
    this.#parts = parts;
    this.#ties = ties;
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
    for (const peer of new Set([...this.#relations.keys(), ...this.#ties.keys(), ...all.map(peerOf)])) {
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
    const address = held?.spec ?? this.#ties.get(peer)?.address;
    if (!address) return;
    const proposal = { standing, closing: active.length === 0, resources: offered, cost: this.#own?.cost };
    const waitMs = await this.#relationWith(peer).converse(() => this.#couriers.of(peer, address), proposal);
    this.#talk.addAfter(peer, waitMs);
    this.#enforce.add(peer);
  }

  async #reconcile(peer: string): Promise<void> {
    const { active, draining, standing, over, offered } = this.#situationOf(peer);
    if (standing.length === 0) return this.#end(peer, over);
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
    const ending = over.filter((peering) => this.#status.isHeld(peering));
    const tie = await this.#shed(tieOf(peer, standing, terms), standing, ending);
    const problem = await this.#admit(peer, { ...terms, namespaces: tie.namespaces });
    if (patienceMs > 0) this.#enforce.addAfter(peer, patienceMs);
    else for (const peering of active) await this.#status.showAnswer(peering, answer, terms, problem);
    for (const peering of draining) {
      const evictsAt = timestamp(endsOf(peering).overAtMs);
      await this.#status.showDraining(peering, `it has expired; its pods are evicted at ${evictsAt}`);
    }
    for (const peering of over) {
      if (tie.askedAtMs && ending.includes(peering)) await this.#status.showDraining(peering, LEAVING);
      else await this.#status.release(peering);
    }
    if (problem) throw new Error(problem);
  }

  async #shed(after: Tie, standing: readonly Peering[], ending: readonly Peering[]): Promise<Tie> {
    const { peer } = after;
    const nowMs = this.#parts.nowMs();
    const known = this.#ties.get(peer) ?? { ...after, namespaces: namespacesOf([...standing, ...ending]) };
    const before = { ...known, peerings: [...new Set([...known.peerings, ...ending.map(firstUidOf)])] };
    const active = this.#status.all().filter((peering) => stageOf(peering, nowMs) === "active");
    const figures = this.#own?.resources;
    const room = figures && offerTo(peer, groupBy(active, peerOf).set(peer, [...standing]), figures);
    const drainSeconds = drainSecondsOf(ending.length > 0 ? ending : standing);
    const tie = await shed(this.#admittance, { before, after, room, drainSeconds, nowMs });
    this.#ties.set(tie);
    if (tie.askedAtMs) this.#enforce.addAfter(peer, DRAIN_POLL.capMs);
    return tie;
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
    const ending = over.filter((peering) => this.#status.isHeld(peering));
    const tie = this.#endedTie(peer, ending);
    if (tie && (await this.#isDraining(tie, ending))) return;
    const hadAccess = await this.#admittance.revoke(peer);
    const nowMs = this.#parts.nowMs();
    // Without a record, only its name is left to find it by.
    const named = hadAccess && isInTree(peer) ? { peer, address: {}, ttlSeconds: DEFAULT_TTL_SECONDS } : undefined;
    const parted = tie ?? named;
    if (parted) {
      const { address, ttlSeconds } = parted;
      const endedAtMs = tie?.endedAtMs ?? nowMs;
      this.#ties.set({ peer, address, ttlSeconds, namespaces: [], peerings: [], drainSeconds: 0, endedAtMs });
      if (!tie) this.#talk.add(peer);
    }
    for (const ended of over) await this.#status.release(ended);
    // One that missed the end is told until it would have dropped the offer anyway.
    const untoldMs = parted ? (tie?.endedAtMs ?? nowMs) + parted.ttlSeconds * 1000 - nowMs : 0;
    if (untoldMs > 0 && !this.#relations.get(peer)?.isWithdrawn)
      return this.#enforce.addAfter(peer, Math.min(untoldMs, LONGEST_TIMER_MS));
    this.#ties.delete(peer);
    this.#couriers.close(peer);
    this.#relations.delete(peer);
  }

  /** The time of the end is on record, so that a restart neither cuts the drain short nor begins it anew. */
  #endedTie(peer: string, ending: readonly Peering[]): Tie | undefined {
    const known = this.#ties.get(peer);
    const latest = ending.length > 0 ? tieOf(peer, ending, this.#termsOf(peer, ending, [], new Map())) : known;
    if (!latest) return undefined;
    const tie = {
      ...latest,
      namespaces: [...new Set([...latest.namespaces, ...(known?.namespaces ?? [])])].sort(),
      askedAtMs: known?.askedAtMs,
      endedAtMs: known?.endedAtMs ?? this.#parts.nowMs(),
    };
    this.#ties.set(tie);
    return tie;
  }

  /** While it is, no new pod is let in, and another turn is due. A consumer out of reach has its time too. */
  async #isDraining(tie: Tie, ending: readonly Peering[]): Promise<boolean> {
    const { peer, user, account, namespaces, drainSeconds, endedAtMs = 0 } = tie;
    const waitedMs = Math.max(0, this.#parts.nowMs() - endedAtMs);
    if (waitedMs >= drainSeconds * 1000) return false;
    const isTelling = !this.#relationWith(peer).isWithdrawn && waitedMs < TELL_MS;
    if (!isTelling && (await this.#admittance.delegatesOf(user, namespaces)).length === 0) return false;
    this.#enforce.addAfter(peer, Math.min(DRAIN_POLL.firstMs + waitedMs / 10, DRAIN_POLL.capMs));
    await this.#admit(peer, { user, account, namespaces, open: [], resources: new Map() });
    const message = `${LEAVING}; any that are left are ended at ${timestamp(endedAtMs + drainSeconds * 1000)}`;
    for (const peering of ending) await this.#status.showDraining(peering, message);
    return true;
  }

  /** Whom to let in. While the consumer cannot be heard, it is whom we let in before. */
  #termsOf(peer: string, peerings: readonly Peering[], active: readonly Peering[], resources: Amounts): Terms {
    const { credential, verdict } = this.#relationWith(peer);
    const room = { namespaces: namespacesOf(peerings), open: namespacesOf(active), resources };
    if (peerings.some(({ spec }) => spec.returnServer))
      return { ...room, user: credential.user, account: credential.account };
    const prefix = peerings[0]?.spec.cluster === undefined ? "spiffe://" : `spiffe://${peer}/`;
    const users = [verdict?.user, ...peerings.map(({ status }) => status?.user), this.#ties.get(peer)?.user];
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
