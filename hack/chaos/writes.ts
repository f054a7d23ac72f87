import { type ClusterController, clusterControllers, RETRY_ANNOTATION } from "../../src/api/cluster-controller.ts";
import { findCondition } from "../../src/api/meta.ts";
import { RETRIED_BY_DEFAULT, type Result } from "../../src/api/result.ts";
import type { Rollout } from "../../src/api/rollout.ts";
import type { KubeClient } from "../../src/kube/client.ts";
import type { Objects } from "../../src/kube/objects.ts";
import { sleep, systemClock } from "../../src/runtime/clock.ts";
import type { Dice } from "./dice.ts";
import { insist, REQUEST_TIMEOUT_MS } from "./insist.ts";
import { ALL_TILLS, NAMES, PLACES, REGIONS } from "./layout.ts";
import { urlOf } from "./shim.ts";

const GAP_MS = [0, 1000] as const;
const SHARED_OBJECTS = ["a", "b", "c"];
/** Of all writes, those to a shared object. Of these, the rollouts and the retried. And so on. */
const FRACTIONS = { shared: 0.6, rollout: 0.3, retried: 0.4, suspended: 0.3, forced: 0.5 };
const SUSPENSION_MS = 5000;

export interface Write {
  /** Its place in the order of creation. */
  number: number;
  name: string;
  selector: string;
  /** Worked out here, and not by the code under test. */
  selected: string[];
  object: string;
  rollout?: Rollout;
  createdAtMs: number;
  /** How often it was retried, to resume it after a halt or once it had ended. */
  retries: number;
  halts: number;
  /** From this attempt on it has a new place: after the write numbered `after`, and before that numbered `before`. */
  forced?: { attempt: number; after: number; before?: number };
  /** Once it is Complete. */
  end?: { seenAtMs: number; results: Record<string, Result> };
}

/** A command that is not yet collected, and what its author still means to do with it. */
interface Open {
  write: Write;
  storedAtMs?: number;
  suspends: boolean;
  resumeAtMs?: number;
  retries: "plainly" | "by force" | undefined;
}

/** The flow of write commands, and what the root said became of each. */
export class Writes {
  readonly all: Write[] = [];
  readonly #open = new Map<string, Open>();
  readonly #objects: Objects<ClusterController>;
  readonly #dice: Dice;
  readonly #signal: AbortSignal;
  /** The number of the latest write that the root is known to have taken up. */
  #latestTaken = -1;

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
      const open = compose(this.all.length, this.#dice);
      const { number, name, selector, object, rollout } = open.write;
      this.all.push(open.write);
      this.#open.set(name, open);
      const spec = {
        clusterSelector: selector,
        method: "PUT" as const,
        url: urlOf(number, object),
        body: "{}",
        rollout,
      };
      await this.#insist(() => this.#objects.create({ metadata: { name }, spec }));
      open.storedAtMs = systemClock.wallMs();
      await sleep(systemClock, this.#dice.between(...GAP_MS), this.#signal);
    }
  }

  /** Does what each command's author would. Those that are over are deleted, so that the root has nothing to keep. */
  async collect(): Promise<void> {
    for (const object of (await this.#insist(() => this.#objects.list())) ?? []) {
      const open = this.#open.get(object.metadata.name);
      if (open) await (object.status ? this.#attend(open, object) : this.#label(open));
    }
  }

  async #attend(open: Open, { metadata, status = {} }: ClusterController): Promise<void> {
    const { write } = open;
    const retry = metadata.annotations?.[RETRY_ANNOTATION];
    if (status.observedGeneration !== metadata.generation || status.run?.retry !== retry) return;
    this.#latestTaken = Math.max(this.#latestTaken, write.number);
    if (write.forced) write.forced.before ??= this.all.length;
    const results = status.results ?? {};

    if (findCondition(status.conditions, "Complete")?.status === "True") {
      const { retries } = open;
      open.retries = undefined;
      if (retries && !open.resumeAtMs && Object.values(results).some(({ state }) => state === "Failed")) {
        if (retries === "plainly") return this.#retry(write);
        write.forced = { attempt: (status.run?.attempt ?? 0) + 1, after: this.#latestTaken };
        return this.#retry(write, `:${RETRIED_BY_DEFAULT}:force`);
      }
      write.end = { seenAtMs: systemClock.wallMs(), results };
      this.#open.delete(write.name);
      await this.#insist(() => this.#objects.delete(write.name));
    } else if (open.resumeAtMs) {
      if (systemClock.wallMs() < open.resumeAtMs) return;
      open.resumeAtMs = undefined;
      await this.#patch(write, { spec: { suspend: false } });
    } else if (status.phase === "Halted") {
      write.halts++;
      await this.#retry(write);
    } else if (open.suspends) {
      open.suspends = false;
      open.resumeAtMs = systemClock.wallMs() + SUSPENSION_MS;
      await this.#patch(write, { spec: { suspend: true } });
    }
  }

  /**
   * Gives a command that the root has not yet seen a later version than the next one. Their creation times then say
   * which came first, unless both were made in the same second.
   */
  async #label({ write, storedAtMs }: Open): Promise<void> {
    const next = this.all[write.number + 1];
    if (!next || !storedAtMs || Math.floor(storedAtMs / 1000) >= Math.floor(next.createdAtMs / 1000)) return;
    await this.#patch(write, { metadata: { labels: { seen: "true" } } });
  }

  #retry(write: Write, manner = ""): Promise<void> {
    return this.#patch(write, { metadata: { annotations: { [RETRY_ANNOTATION]: `${++write.retries}${manner}` } } });
  }

  async #patch({ name }: Write, change: object): Promise<void> {
    await this.#insist(() => this.#objects.patch(name, change));
  }

  #insist<T>(request: () => Promise<T>): Promise<T | undefined> {
    return insist(request, this.#signal);
  }
}

function compose(number: number, dice: Dice): Open {
  const is = (what: keyof typeof FRACTIONS): boolean => dice.fraction() < FRACTIONS[what];
  // The order of the names says nothing of the order of creation.
  const name = `write-${dice.between(100, 999)}-${number}`;
  const isShared = is("shared");
  const object = isShared ? dice.pick(SHARED_OBJECTS) : name;
  const rollout =
    isShared && is("rollout")
      ? { batchSize: dice.pick(["25%", "50%"]), pauseSeconds: dice.between(0, 3), maxFailures: dice.between(0, 1) }
      : undefined;
  return {
    write: {
      number,
      name,
      ...selection(dice),
      object,
      rollout,
      createdAtMs: systemClock.wallMs(),
      retries: 0,
      halts: 0,
    },
    suspends: rollout !== undefined && is("suspended"),
    retries: isShared && is("retried") ? (is("forced") ? "by force" : "plainly") : undefined,
  };
}

function selection(dice: Dice): Pick<Write, "selector" | "selected"> {
  const region = dice.pick(REGIONS);
  const below = PLACES.filter((place) => place.region === region && place.name !== region).map(({ name }) => name);
  const few = [...new Set([dice.pick(NAMES), dice.pick(NAMES), dice.pick(NAMES)])];
  const { selector, selected } = dice.pick([
    { selector: "*", selected: NAMES },
    { selector: `${region}/**`, selected: below },
    { selector: `*, !${region}/**`, selected: NAMES.filter((name) => !below.includes(name)) },
    { selector: "*-shop-*", selected: NAMES.filter((name) => name.includes("-shop-")) },
    { selector: few.join(","), selected: few },
  ]);
  return { selector: `${selector}, !${ALL_TILLS}`, selected };
}
