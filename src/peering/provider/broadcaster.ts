import { isDeepStrictEqual } from "node:util";
import { type Advertisement, OWN_ADVERTISEMENT } from "../../api/advertisement.ts";
import { GROUP } from "../../api/kind.ts";
import { condition } from "../../api/meta.ts";
import { type Peering, peerings } from "../../api/peering.ts";
import { type Amounts, resourceListOf } from "../../kube/amounts.ts";
import { isNotFound } from "../../kube/errors.ts";
import type { Informer } from "../../kube/informer.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { timestamp } from "../../runtime/clock.ts";
import { entry, groupBy } from "../../runtime/collections.ts";
import { messageOf } from "../../runtime/errors.ts";
import { withoutNulls } from "../../runtime/parse.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { PeeringParts } from "../parts.ts";
import { Admittance, type Terms } from "./admittance.ts";
import { Couriers } from "./couriers.ts";
import { ReturnCredential } from "./credential.ts";
import { endsOf, offerTo, peerOf, type Stage, stageOf } from "./offer.ts";
import { Relation } from "./relation.ts";

/** Holds a Peering until its offer is withdrawn and its Sources are gone. */
export const PEERING_FINALIZER = `${GROUP}/peering`;
/** How long a consumer has to take its pods away itself. After that, or if it cannot be told, we end them. */
const DRAIN_MS = 60_000;
const TELL_MS = 3000;
const DRAIN_POLL_MS = 250;

type Stages = Record<Stage, Peering[]>;

/**
 * In the provider: sums each consumer's Peerings to one offer. Talking to the consumer and enforcing the terms here
 * have a queue each, so that a consumer which hangs cannot put off the end of its Peering.
 */
export class Broadcaster {
  readonly #parts: PeeringParts;
  readonly #runtime: Runtime;
  readonly #peerings: Informer<Peering>;
  readonly #couriers: Couriers;
  readonly #admittance: Admittance;
  readonly #talk: WorkQueue;
  readonly #enforce: WorkQueue;
  readonly #relations = new Map<string, Relation>();
  readonly #drainingSinceMs = new Map<string, number>();

  /** The caches must have synced. */
  constructor(parts: PeeringParts, runtime: Runtime) {
    const { client, namespace, advertisements } = parts;
    this.#parts = parts;
    this.#runtime = runtime;
    this.#peerings = parts.peerings;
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
    this.#couriers = new Couriers({ ...parts, onChange: (peer) => this.#talk.addAfter(peer, 0) }, runtime);
    this.#admittance = new Admittance(client, namespace, (peer) => this.#enforce.add(peer), runtime);
    const reviewAll = (): void => {
      for (const peer of new Set([...this.#relations.keys(), ...this.#peerings.values().map(peerOf)]))
        this.#review(peer);
    };
    this.#peerings.onChange((_name, current, previous) => {
      if (current?.metadata.generation !== previous?.metadata.generation) reviewAll();
      else if (current) this.#enforce.add(peerOf(current));
    });
    advertisements.onChange((name) => name === OWN_ADVERTISEMENT && reviewAll());
    reviewAll();
  }

  #review(peer: string): void {
    this.#talk.add(peer);
    this.#enforce.add(peer);
  }

  get #own(): Advertisement["spec"] {
    return this.#parts.advertisements.get(OWN_ADVERTISEMENT)?.spec;
  }

  #situationOf(peer: string): { stages: Stages; all: Peering[]; offered: Amounts } {
    const nowMs = this.#parts.nowMs();
    const everyone = this.#peerings.values();
    const all = everyone.filter((peering) => peerOf(peering) === peer);
    const byStage = groupBy(all, (peering) => stageOf(peering, nowMs));
    const stages = {
      active: byStage.get("active") ?? [],
      draining: byStage.get("draining") ?? [],
      over: byStage.get("over") ?? [],
    };
    const active = groupBy(
      everyone.filter((peering) => stageOf(peering, nowMs) === "active"),
      peerOf,
    );
    return { stages, all, offered: offerTo(peer, active, this.#own?.resources) };
  }

  async #converse(peer: string): Promise<void> {
    const { stages, all, offered } = this.#situationOf(peer);
    const standing = [...stages.active, ...stages.draining];
    const open = all.find(isHeld);
    // Nothing is offered before the finalizer is there to take it back, or before there are figures.
    if (!open || (standing.length > 0 && !this.#own?.resources)) return;
    const proposal = { standing, closing: stages.active.length === 0, resources: offered, cost: this.#own?.cost };
    const relation = this.#relationWith(peer);
    const waitMs = await relation.converse(() => this.#couriers.of(peer, open), proposal);
    this.#talk.addAfter(peer, waitMs);
    this.#enforce.add(peer);
  }

  async #reconcile(peer: string): Promise<void> {
    const { stages, all, offered } = this.#situationOf(peer);
    const standing = [...stages.active, ...stages.draining];
    const unheld = standing.filter((peering) => !isHeld(peering));
    for (const peering of unheld) await this.#hold(peering, true);
    if (unheld.length > 0) return this.#review(peer);
    const nowMs = this.#parts.nowMs();
    const nextMs = Math.min(...all.flatMap((peering) => Object.values(endsOf(peering))).filter((atMs) => atMs > nowMs));
    if (Number.isFinite(nextMs)) this.#enforce.addAfter(peer, Math.min(nextMs - nowMs, 60_000));
    if (stages.draining.length + stages.over.filter(isHeld).length > 0) this.#talk.addAfter(peer, DRAIN_POLL_MS);

    const ending = stages.over.filter(isHeld);
    if (standing.length === 0) return this.#end(peer, all, ending);
    this.#drainingSinceMs.delete(peer);
    const relation = this.#relationWith(peer);
    const terms = this.#termsOf(peer, standing, offered);
    let problem: string | undefined;
    try {
      await this.#admittance.keep(peer, terms);
    } catch (error) {
      if (!isNotFound(error)) throw error;
      problem = `its pods cannot be let in: ${messageOf(error)}`;
      this.#enforce.addAfter(peer, 5000);
    }
    if (ending.length > 0 && stages.draining.length === 0) await this.#admittance.trim(terms);
    for (const peering of stages.active) await this.#show(peering, answerOf(peering, relation, terms, problem));
    for (const peering of stages.draining) {
      await this.#show(peering, {
        phase: "Draining",
        message: `it has expired; its pods are evicted at ${timestamp(endsOf(peering).overAtMs)}`,
      });
    }
    for (const peering of stages.over) await this.#close(peering);
  }

  /** The consumer is told first, and drains its node. Its Sources go once its pods have, or once it has had its time. */
  async #end(peer: string, all: readonly Peering[], ending: readonly Peering[]): Promise<void> {
    const { clock } = this.#runtime;
    if (ending.length > 0) {
      const relation = this.#relationWith(peer);
      const waitedMs = clock.monotonicMs() - entry(this.#drainingSinceMs, peer, () => clock.monotonicMs());
      const terms = this.#termsOf(peer, ending, new Map());
      const hasPods = (await this.#admittance.delegatesOf(terms.user, terms.namespaces)).length > 0;
      if (relation.isWithdrawn ? hasPods && waitedMs < DRAIN_MS : waitedMs < TELL_MS) {
        await this.#admittance.keep(peer, terms).catch((error: unknown) => isNotFound(error) || Promise.reject(error));
        for (const peering of ending)
          await this.#show(peering, { phase: "Draining", message: "it has ended, and its pods are leaving" });
        return this.#enforce.addAfter(peer, DRAIN_POLL_MS);
      }
    }
    await this.#admittance.keep(peer, undefined);
    for (const peering of all) await this.#close(peering);
    this.#couriers.close(peer);
    this.#relations.delete(peer);
    this.#drainingSinceMs.delete(peer);
  }

  /** Whom to let in. While the consumer cannot be heard, it is whom we let in before. */
  #termsOf(peer: string, peerings: readonly Peering[], resources: Amounts): Terms {
    const { credential, verdict } = this.#relationWith(peer);
    const namespaces = [...new Set(peerings.flatMap(({ spec }) => spec.namespaces))];
    if (peerings.some(({ spec }) => spec.returnServer))
      return { user: credential.user, account: credential.account, namespaces, resources };
    const prefix = peerings[0]?.spec.cluster === undefined ? "spiffe://" : `spiffe://${peer}/`;
    const user = [verdict?.user, ...peerings.map(({ status }) => status?.user)].find((name) =>
      name?.startsWith(prefix),
    );
    return { user, account: undefined, namespaces, resources };
  }

  #relationWith(peer: string): Relation {
    const { clusterName: provider } = this.#parts;
    return entry(this.#relations, peer, () => {
      const credential = new ReturnCredential({ ...this.#parts, clock: this.#runtime.clock, provider, peer });
      return new Relation({ ...this.#parts, credential }, this.#runtime);
    });
  }

  async #close(peering: Peering): Promise<void> {
    const ended = {
      phase: "Expired",
      message: "it has ended",
      offered: undefined,
      user: undefined,
      conditions: undefined,
    } as const;
    const shown = peering.metadata.deletionTimestamp ? peering : await this.#show(peering, ended);
    if (isHeld(shown)) await this.#hold(shown, false);
  }

  async #hold(peering: Peering, holds: boolean): Promise<void> {
    const others = peering.metadata.finalizers?.filter((name) => name !== PEERING_FINALIZER) ?? [];
    const metadata = { ...peering.metadata, finalizers: holds ? [...others, PEERING_FINALIZER] : others };
    const saved = await this.#parts.client.resource(peerings).update({ ...peering, metadata });
    if (holds) this.#peerings.observe(saved);
  }

  async #show(peering: Peering, change: Peering["status"] & { trouble?: string | undefined }): Promise<Peering> {
    const { trouble, ...fields } = change;
    const next = {
      type: "Connected",
      status: trouble ? "False" : "True",
      reason: trouble ? "Unreachable" : "Delivered",
      message: trouble ?? "the consumer has the offer",
    } as const;
    const conditions =
      "trouble" in change
        ? [condition(peering.status?.conditions, next, timestamp(this.#parts.nowMs()))]
        : peering.status?.conditions;
    const status = withoutNulls({ ...peering.status, conditions, ...fields });
    if (isDeepStrictEqual(peering.status, status)) return peering;
    const saved = await this.#parts.client.resource(peerings).updateStatus({ ...peering, status });
    this.#peerings.observe(saved);
    return saved;
  }
}

function isHeld({ metadata }: Peering): boolean {
  return metadata.finalizers?.includes(PEERING_FINALIZER) ?? false;
}

/** An outage leaves the last answer standing. */
function answerOf(
  { status }: Peering,
  { verdict, trouble, podCIDR }: Relation,
  terms: Terms,
  problem: string | undefined,
): Peering["status"] & { trouble?: string | undefined } {
  const offer = { offered: resourceListOf(terms.resources), user: terms.user, ...(podCIDR && { podCIDR }) };
  if (!verdict?.phase) {
    const wasAnswered = status?.phase === "Accepted" || status?.phase === "Refused";
    const waiting = { phase: "Pending", message: trouble ?? "the consumer has not answered yet" } as const;
    return { ...offer, ...(!wasAnswered && waiting), ...((trouble || verdict) && { trouble }) };
  }
  const phase = verdict.phase === "Accepted" || verdict.phase === "Refused" ? verdict.phase : "Pending";
  return {
    ...offer,
    phase,
    message: problem ?? verdict.message?.slice(0, 1000),
    remappedPodCIDR: verdict.remappedPodCIDR,
    trouble,
  };
}
