import { condition } from "../../api/meta.ts";
import { type Reservation, reservations } from "../../api/peering.ts";
import { amountsOf } from "../../kube/amounts.ts";
import type { KubeClient } from "../../kube/client.ts";
import { Informer } from "../../kube/informer.ts";
import type { Objects } from "../../kube/objects.ts";
import { writeStatus } from "../../kube/status.ts";
import { type Clock, timestamp } from "../../runtime/clock.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { Booking } from "./allocation.ts";

export type Status = NonNullable<Reservation["status"]>;

/** The Reservations, watched. Their statuses are the only record of bookings. */
export class Book {
  readonly objects: Objects<Reservation>;
  readonly cache: Informer<Reservation>;
  readonly #clock: Clock;

  constructor(client: KubeClient, runtime: Runtime) {
    this.objects = client.resource(reservations);
    this.cache = new Informer(this.objects, runtime);
    this.#clock = runtime.clock;
  }

  /** One that is being deleted still counts: its pods may be running. */
  bookings(): Booking[] {
    return this.cache.values().flatMap(({ status }) => {
      if (!status?.booked || status.provider === undefined || hasEnded(status)) return [];
      const { requester, resources } = status.booked;
      return [{ provider: status.provider, requester, resources: amountsOf(resources) }];
    });
  }

  /** A compare-and-swap. The cache has the new status by the time it resolves. */
  async save(reservation: Reservation, given: Status): Promise<Reservation> {
    const { phase = "Pending", message = "" } = given;
    const ready = { type: "Ready", status: phase === "Active" ? "True" : "False", reason: phase, message } as const;
    const conditions = [condition(reservation.status?.conditions, ready, timestamp(this.#clock.wallMs()))];
    return writeStatus(this.objects, this.cache, reservation, { ...given, conditions });
  }
}

export function hasEnded({ phase }: Status): boolean {
  return phase === "Released" || phase === "Failed";
}
