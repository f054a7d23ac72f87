import { GROUP } from "../../api/kind.ts";
import { condition } from "../../api/meta.ts";
import { type Peering, peerings } from "../../api/peering.ts";
import { resourceListOf } from "../../kube/amounts.ts";
import { hasFinalizer, setFinalizer } from "../../kube/finalizers.ts";
import { writeStatus } from "../../kube/status.ts";
import { timestamp } from "../../runtime/clock.ts";
import type { PeeringParts } from "../parts.ts";
import type { Terms } from "./admittance.ts";
import type { Relation } from "./relation.ts";

/** Holds a Peering until its offer is withdrawn and its Sources are gone. */
export const PEERING_FINALIZER = `${GROUP}/peering`;
const MAX_MESSAGE_LENGTH = 1000;

type Status = NonNullable<Peering["status"]>;

/** What a consumer had said at one moment. */
export type Answer = Pick<Relation, "verdict" | "trouble" | "podCIDR">;

/** All that the provider writes on a Peering: its status and its finalizer. */
export class StatusWriter {
  readonly #parts: PeeringParts;
  /**
   * By UID, from the finalizer's coming to our own release. The finalizer alone is no proof: a user may strip it, and
   * one that is added while a DELETE is in flight does not stop that.
   */
  readonly #held = new Map<string | undefined, Peering>();

  constructor(parts: PeeringParts) {
    this.#parts = parts;
    const follow = (peering: Peering | undefined): void => {
      if (peering && (hasFinalizer(peering, PEERING_FINALIZER) || this.isHeld(peering)))
        this.#held.set(peering.metadata.uid, peering);
    };
    parts.peerings.values().forEach(follow);
    parts.peerings.onChange((_name, current) => follow(current));
  }

  /** With those that vanished while they were held, which count as being deleted. */
  all(): Peering[] {
    const vanished = [...this.#held.values()].filter((peering) => this.#hasVanished(peering));
    const deletionTimestamp = timestamp(this.#parts.nowMs());
    return [
      ...this.#parts.peerings.values(),
      ...vanished.map((peering) => ({ ...peering, metadata: { ...peering.metadata, deletionTimestamp } })),
    ];
  }

  isHeld({ metadata }: Peering): boolean {
    return this.#held.has(metadata.uid);
  }

  async hold(peering: Peering): Promise<void> {
    await this.#setFinalizer(peering, "present");
  }

  /** An outage leaves the last answer standing. `problem` is why the consumer's pods cannot be let in. */
  async showAnswer(peering: Peering, answer: Answer, terms: Terms, problem: string | undefined): Promise<void> {
    const { verdict, trouble, podCIDR } = answer;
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
    if (!peering.metadata.deletionTimestamp) {
      const shown = await this.#write(peering, { phase: "Expired", message: "it has ended" });
      await this.#setFinalizer(shown, "absent");
    } else if (this.isHeld(peering) && !this.#hasVanished(peering)) {
      await this.#setFinalizer(peering, "absent");
    }
    this.#held.delete(peering.metadata.uid);
  }

  #hasVanished({ metadata }: Peering): boolean {
    return this.#parts.peerings.get(metadata.name)?.metadata.uid !== metadata.uid;
  }

  #setFinalizer(peering: Peering, wanted: "present" | "absent"): Promise<Peering> {
    return setFinalizer(
      this.#parts.client.resource(peerings),
      this.#parts.peerings,
      peering,
      PEERING_FINALIZER,
      wanted,
    );
  }

  async #write(peering: Peering, status: Status): Promise<Peering> {
    if (this.#hasVanished(peering)) return peering;
    return writeStatus(this.#parts.client.resource(peerings), this.#parts.peerings, peering, status);
  }
}

function isAnswer(phase: string | undefined): phase is "Accepted" | "Refused" {
  return phase === "Accepted" || phase === "Refused";
}
