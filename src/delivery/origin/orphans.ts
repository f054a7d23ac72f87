import type { OriginPorts } from "./ports.ts";

/** Deliveries that clusters still run for this origin, which has no such object. They are left as they are. */
export class Orphans {
  readonly #ports: OriginPorts;
  readonly #keys = new Set<string>();

  constructor(ports: OriginPorts) {
    this.#ports = ports;
  }

  /** These clusters may hold it. */
  note(key: string, clusters: readonly string[]): void {
    if (this.#keys.has(key) || !this.#isOrphan(key, clusters)) return;
    this.#keys.add(key);
    this.#ports.runtime.log.warn(
      { delivery: key },
      "clusters run a delivery that has no Delivery here, and go on with it; create it again to change or end it",
    );
  }

  count(): number {
    for (const key of this.#keys) if (!this.#isOrphan(key, this.#ports.assigner.holdersOf(key))) this.#keys.delete(key);
    return this.#keys.size;
  }

  #isOrphan(key: string, clusters: readonly string[]): boolean {
    const { assigner, deliveries } = this.#ports;
    const runsIt = (cluster: string): boolean => {
      const holding = assigner.holdingOf(cluster, key);
      if (!holding) return false;
      // A last order does not replace what this origin has forgotten.
      return holding.forgottenAtMs !== undefined || assigner.retiredOf(cluster, key) === undefined;
    };
    return !deliveries.get(key) && clusters.some(runsIt);
  }
}
