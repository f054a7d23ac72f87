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

/** With the status that a controller manager would give it. */
export async function protectByHand(site, namespace) {
  const status = {
    observedGeneration: 1,
    disruptionsAllowed: 0,
    currentHealthy: 1,
    desiredHealthy: 9,
    expectedPods: 1,
  };
  await site.of(budgets, namespace).updateStatus({ ...(await protect(site, namespace)), status });
}

export function untilHeldByBudget(consumer) {
  return eventually(async () => {
    const target = await consumer.of(clusterTargets).get("peer-paris");
    expect(target.status.conditions).toContainEqual(expect.objectContaining({ reason: "EvictionRefused" }));
  });
}
