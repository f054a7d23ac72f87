import { DELIVERY_PHASES, type Delivery } from "../../api/delivery.ts";
import { findCondition } from "../../api/meta.ts";
import type { OriginPorts } from "./ports.ts";

const COUNTS = ["selected", "ready", "failed", "drifted", "offline"] as const;
const PLANNED_WAITS = ["Soaking", "Window", "Approval"];

/** Series for each Delivery, and none for each cluster. `countOrphans` is called at each scrape. */
export function measureDeliveries({ runtime, deliveries }: OriginPorts, countOrphans: () => number): void {
  const { meter, signal } = runtime;
  const each = <T>(read: (status: NonNullable<Delivery["status"]>, labels: Labels) => T[]): T[] =>
    deliveries.keys().flatMap((key) => {
      const { metadata, status } = deliveries.get(key) ?? {};
      return metadata && status
        ? read(status, { delivery_namespace: metadata.namespace ?? "", delivery: metadata.name })
        : [];
    });
  meter?.sample("delivery_phase", signal, () =>
    each((status, labels) =>
      DELIVERY_PHASES.map((phase) => [{ ...labels, phase }, +(phase === status.phase)] as const),
    ),
  );
  meter?.sample("delivery_clusters", signal, () =>
    each((status, labels) => COUNTS.map((state) => [{ ...labels, state }, status[state] ?? 0] as const)),
  );
  meter?.sample("delivery_revision", signal, () => each(({ revision = 0 }, labels) => [[labels, revision] as const]));
  meter?.sample("delivery_planned_wait", signal, () =>
    each(({ conditions }, labels) => [
      [labels, +PLANNED_WAITS.includes(findCondition(conditions, "Ready")?.reason ?? "")] as const,
    ]),
  );
  meter?.sample("deliveries_orphaned", signal, () => [[{}, countOrphans()]]);
}

type Labels = Record<"delivery_namespace" | "delivery", string>;
