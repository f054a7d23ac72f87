import { randomBytes } from "node:crypto";
import { DEFAULT_NAMESPACE } from "../../src/api/core.ts";
import { type Delivery, deliveries } from "../../src/api/delivery.ts";
import type { Objects } from "../../src/kube/objects.ts";
import { sleep, systemClock } from "../../src/runtime/clock.ts";
import type { Arena } from "./arena.ts";
import { type DeliveryHistory, differences, type Edition, mainOf } from "./delivery-audit.ts";
import type { Dice } from "./dice.ts";
import { insist, REQUEST_TIMEOUT_MS } from "./insist.ts";
import { ALL_TILLS, CANARY, TILLS } from "./layout.ts";
import { DELIVERED_NAMESPACE } from "./till.ts";

/** A prune waits for some seconds without news, so some gaps must be longer than that. */
const GAP_MS = [500, 10_000] as const;
const FRACTIONS = { flawed: 0.3, large: 0.2 };
/** Only a Shrunken edition drops them, and they are over half of any other. */
const BULK_OBJECTS = 6;
const MOST_EXTRAS = 3;
const BALLAST = { annotations: { ballast: randomBytes(30_000).toString("base64") } };
const STAGED = "staged";
const DELIVERIES = ["plain", STAGED];
const ROLLOUT: Delivery["spec"]["rollout"] = {
  stages: [
    { name: "canary", clusterSelector: CANARY },
    { name: "others", batchSize: 1 },
  ],
  onFailure: "Rollback",
};

/** The flow of revisions to two Deliveries, and of edits by hand to what they deliver. */
export class Deliveries {
  readonly #editions: Edition[] = [];
  readonly #objects: Objects<Delivery>;
  readonly #tills: Arena["tills"];
  readonly #dice: Dice;
  readonly #signal: AbortSignal;

  constructor({ client, tills }: Arena, dice: Dice, signal: AbortSignal) {
    this.#objects = client.resource(deliveries, DEFAULT_NAMESPACE).within({ timeoutMs: REQUEST_TIMEOUT_MS });
    this.#tills = tills;
    this.#dice = dice;
    this.#signal = signal;
  }

  async begin(): Promise<void> {
    for (const name of DELIVERIES) await this.#revise(name);
  }

  /** It leaves each Delivery with a sound source. */
  async flow(durationMs: number): Promise<void> {
    const dice = this.#dice;
    const endMs = systemClock.monotonicMs() + durationMs;
    while (systemClock.monotonicMs() < endMs) {
      const name = dice.pick(DELIVERIES);
      const flaws: Edition["flaw"][] = name === STAGED ? ["Shrunken", "Refused", "Refused"] : ["Shrunken"];
      await this.#revise(name, dice.fraction() < FRACTIONS.flawed ? dice.pick(flaws) : undefined);
      await dice.pick([...this.#tills.values()]).meddle(dice);
      const gapMs = Math.min(dice.between(...GAP_MS), endMs - systemClock.monotonicMs());
      await sleep(systemClock, Math.max(0, gapMs), this.#signal);
    }
    for (const name of DELIVERIES) if (this.#latestOf(name)?.flaw) await this.#revise(name);
  }

  async history(): Promise<DeliveryHistory> {
    const listed = (await insist(() => this.#objects.list(), this.#signal)) ?? [];
    const unready = DELIVERIES.filter((name) => {
      const { metadata, status } = listed.find((one) => one.metadata.name === name) ?? {};
      return status?.observedGeneration !== metadata?.generation || status?.ready !== TILLS.length;
    });
    const changes = Object.fromEntries([...this.#tills].map(([name, till]) => [name, till.changes]));
    return { editions: this.#editions, changes, unready };
  }

  async isAtRest(): Promise<boolean> {
    const history = await this.history();
    return history.unready.length === 0 && differences(history).length === 0;
  }

  #latestOf(name: string): Edition | undefined {
    return this.#editions.findLast(({ delivery }) => delivery === name);
  }

  /** Each adds an object, and most drop some. */
  async #revise(name: string, flaw?: Edition["flaw"]): Promise<void> {
    const stamp = this.#editions.length;
    const before = this.#latestOf(name)?.objects.filter((object) => object.includes("-extra-")) ?? [];
    const extras = [...before, `${name}-extra-${stamp}`].slice(-this.#dice.between(1, MOST_EXTRAS));
    const bulk = Array.from({ length: BULK_OBJECTS }, (_, index) => `${name}-bulk-${index}`);
    const objects = [mainOf(name), ...(flaw === "Shrunken" ? [] : bulk), ...extras];
    this.#editions.push({ delivery: name, objects, flaw });

    const isLarge = this.#dice.fraction() < FRACTIONS.large;
    const manifests = objects.map((object, index) => ({
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: { name: object, ...(isLarge && index === 0 && BALLAST) },
      data: {
        stamp: `${stamp}`,
        cluster: `\${cluster.name}`,
        ...(flaw === "Refused" && object === extras.at(-1) && { "not a key": "" }),
      },
    }));
    const rollout = name === STAGED ? ROLLOUT : undefined;
    const spec = { clusterSelector: ALL_TILLS, namespace: DELIVERED_NAMESPACE, source: { manifests }, rollout };
    await insist(() => this.#objects.apply({ metadata: { name }, spec }), this.#signal);
  }
}
