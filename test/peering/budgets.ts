import { expect } from "vitest";
import { clusterTargets } from "../../src/api/target.ts";
import { eventually } from "../support/eventually.ts";

export const budgets = {
  apiVersion: "policy/v1",
  kind: "PodDisruptionBudget",
  plural: "poddisruptionbudgets",
  namespaced: true,
};

/** A budget named `all`, which lets no pod of the namespace go. */
export function protect(site, namespace) {
  return site.of(budgets, namespace).create({ metadata: { name: "all" }, spec: { minAvailable: 9, selector: {} } });
}

export function untilHeldByBudget(consumer) {
  return eventually(async () => {
    const target = await consumer.of(clusterTargets).get("peer-paris");
    expect(target.status.conditions).toContainEqual(expect.objectContaining({ reason: "EvictionRefused" }));
  });
}
