import { type ClusterController, clusterControllers } from "../../src/api/cluster-controller.ts";
import { findCondition } from "../../src/api/meta.ts";
import type { Result } from "../../src/api/result.ts";
import type { KubeClient } from "../../src/kube/client.ts";
import { isConflict, isNotFound, isTransient } from "../../src/kube/errors.ts";
import type { Objects } from "../../src/kube/objects.ts";
import { sleep, systemClock } from "../../src/runtime/clock.ts";
import type { Dice } from "./dice.ts";
import { NAMES, PLACES, REGIONS } from "./layout.ts";
import { urlOf } from "./shim.ts";

const GAP_MS = [0, 1000] as const;
const RETRY_MS = 250;
/** Longer than any freeze. A create that was given up could land after its object was collected, and run anew. */
const REQUEST_TIMEOUT_MS = 120_000;

export interface Write {
  /** Its place in the order of creation. */
  number: number;
  name: string;
  selector: string;
  /** Worked out here, and not by the code under test. */
  selected: string[];
  createdAtMs: number;
  /** Once it is Complete. */
  end?: { seenAtMs: number; results: Record<string, Result> };
}

/** The flow of write commands, and what the root said became of each. */
export class Writes {
  readonly all: Write[] = [];
  readonly #open = new Map<string, Write>();
  readonly #objects: Objects<ClusterController>;
  readonly #dice: Dice;
  readonly #signal: AbortSignal;

  constructor(client: KubeClient, dice: Dice, signal: AbortSignal) {
    this.#objects = client.resource(clusterControllers).within({ timeoutMs: REQUEST_TIMEOUT_MS });
    this.#dice = dice;
    this.#signal = signal;
  }

  get unfinished(): number {
    return this.#open.size;
  }

  /** Each exists before the next is sent, so their order is beyond doubt. */
  async flow(durationMs: number): Promise<void> {
    const endMs = systemClock.monotonicMs() + durationMs;
    while (systemClock.monotonicMs() < endMs) {
      const number = this.all.length;
      // The order of the names says nothing of the order of creation.
      const name = `write-${this.#dice.between(100, 999)}-${number}`;
      const write = { number, name, ...selection(this.#dice), createdAtMs: systemClock.wallMs() };
      this.all.push(write);
      this.#open.set(name, write);
      const spec = { clusterSelector: write.selector, method: "POST" as const, url: urlOf(number), body: "{}" };
      await this.#insist(() => this.#objects.create({ metadata: { name }, spec }));
      await sleep(systemClock, this.#dice.between(...GAP_MS), this.#signal);
    }
  }

  /** Notes the results of those that are Complete, and deletes them, so that the root has nothing more to keep. */
  async collect(): Promise<void> {
    for (const { metadata, status } of (await this.#insist(() => this.#objects.list())) ?? []) {
      const write = this.#open.get(metadata.name);
      if (!write || findCondition(status?.conditions, "Complete")?.status !== "True") continue;
      write.end = { seenAtMs: systemClock.wallMs(), results: status?.results ?? {} };
      this.#open.delete(write.name);
      await this.#insist(() => this.#objects.delete(write.name));
    }
  }

  /** Waits out the API server's outages. A conflict means that an earlier try has landed. */
  async #insist<T>(request: () => Promise<T>): Promise<T | undefined> {
    for (;;) {
      this.#signal.throwIfAborted();
      try {
        return await request();
      } catch (error) {
        if (isConflict(error)) return undefined;
        // A server that has just started does not know its custom resources yet.
        if (!isTransient(error) && !isNotFound(error)) throw error;
      }
      await sleep(systemClock, RETRY_MS, this.#signal);
    }
  }
}

function selection(dice: Dice): Pick<Write, "selector" | "selected"> {
  const region = dice.pick(REGIONS);
  const below = PLACES.filter((place) => place.region === region && place.name !== region).map(({ name }) => name);
  const few = [...new Set([dice.pick(NAMES), dice.pick(NAMES), dice.pick(NAMES)])];
  return dice.pick([
    { selector: "*", selected: NAMES },
    { selector: `${region}/**`, selected: below },
    { selector: `*, !${region}/**`, selected: NAMES.filter((name) => !below.includes(name)) },
    { selector: "*-shop-*", selected: NAMES.filter((name) => name.includes("-shop-")) },
    { selector: few.join(","), selected: few },
  ]);
}
