import { isDeepStrictEqual } from "node:util";
import { GROUP } from "../../api/kind.ts";
import { condition } from "../../api/meta.ts";
import { type Peering, peerings } from "../../api/peering.ts";
import { resourceListOf } from "../../kube/amounts.ts";
import { timestamp } from "../../runtime/clock.ts";
import { withoutNulls } from "../../runtime/parse.ts";
import type { PeeringParts } from "../parts.ts";
import type { Terms } from "./admittance.ts";
import type { Relation } from "./relation.ts";

/** Holds a Peering until its offer is withdrawn and its Sources are gone. */
export const PEERING_FINALIZER = `${GROUP}/peering`;
const MAX_MESSAGE_LENGTH = 1000;

type Status = NonNullable<Peering["status"]>;

/** All that the provider writes on a Peering: its status and its finalizer. */
export class StatusWriter {
  readonly #parts: PeeringParts;
  /** The cache keeps one that we let go for a moment longer, and it must not be ended twice. */
  readonly #released = new WeakSet<Peering>();

  constructor(parts: PeeringParts) {
    this.#parts = parts;
  }

  isHeld(peering: Peering): boolean {
    return !this.#released.has(peering) && (peering.metadata.finalizers ?? []).includes(PEERING_FINALIZER);
  }

  async hold(peering: Peering): Promise<void> {
    this.#parts.peerings.observe(await this.#setFinalizer(peering, [PEERING_FINALIZER]));
  }

  /** An outage leaves the last answer standing. `problem` is why the consumer's pods cannot be let in. */
  async showAnswer(peering: Peering, relation: Relation, terms: Terms, problem: string | undefined): Promise<void> {
    const { verdict, trouble, podCIDR } = relation;
    const status: Status = { offered: resourceListOf(terms.resources), user: terms.user, ...(podCIDR && { podCIDR }) };
    if (verdict?.phase) {
      status.phase = isAnswer(verdict.phase) ? verdict.phase : "Pending";
      status.message = (problem ?? verdict.message)?.slice(0, MAX_MESSAGE_LENGTH);
      status.remappedPodCIDR = verdict.remappedPodCIDR;
    } else if (!isAnswer(peering.status?.phase)) {
      status.phase = "Pending";
      status.message = trouble ?? "the consumer has not answered yet";
    }
    if (trouble || verdict) {
      const connected = {
        type: "Connected",
        status: trouble ? "False" : "True",
        reason: trouble ? "Unreachable" : "Delivered",
        message: trouble ?? "the consumer has the offer",
      } as const;
      status.conditions = [condition(peering.status?.conditions, connected, timestamp(this.#parts.nowMs()))];
    }
    await this.#write(peering, { ...peering.status, ...status });
  }

  async showDraining(peering: Peering, message: string): Promise<void> {
    await this.#write(peering, { ...peering.status, phase: "Draining", message, offered: undefined });
  }

  /** Lets go of one that is over. */
  async release(peering: Peering): Promise<void> {
    if (peering.metadata.deletionTimestamp) {
      if (this.isHeld(peering)) await this.#setFinalizer(peering, []);
      this.#released.add(peering);
      return;
    }
    const shown = await this.#write(peering, { phase: "Expired", message: "it has ended" });
    if (this.isHeld(shown)) this.#parts.peerings.observe(await this.#setFinalizer(shown, []));
  }

  #setFinalizer(peering: Peering, ours: string[]): Promise<Peering> {
    const others = peering.metadata.finalizers?.filter((name) => name !== PEERING_FINALIZER) ?? [];
    const metadata = { ...peering.metadata, finalizers: [...others, ...ours] };
    return this.#parts.client.resource(peerings).update({ ...peering, metadata });
  }

  async #write(peering: Peering, wanted: Status): Promise<Peering> {
    const status = withoutNulls(wanted);
    if (isDeepStrictEqual(peering.status, status)) return peering;
    const saved = await this.#parts.client.resource(peerings).updateStatus({ ...peering, status });
    this.#parts.peerings.observe(saved);
    return saved;
  }
}

function isAnswer(phase: string | undefined): phase is "Accepted" | "Refused" {
  return phase === "Accepted" || phase === "Refused";
}
