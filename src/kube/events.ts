import type { KubeObject, Resource } from "../api/meta.ts";
import { Alarm } from "../runtime/alarm.ts";
import { timestamp } from "../runtime/clock.ts";
import { entry } from "../runtime/collections.ts";
import { messageOf } from "../runtime/errors.ts";
import { quietWarnings, type Warn } from "../runtime/log.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { KubeClient } from "./client.ts";
import { FIELD_MANAGER } from "./objects.ts";

const events: Resource<KubeObject & Record<string, unknown>> = {
  apiVersion: "v1",
  kind: "Event",
  plural: "events",
  namespaced: true,
};

/** The API server drops an Event after an hour, so one that still holds is said again before then. */
const REPEAT_AFTER_MS = 20 * 60_000;
const REMEMBERED = 4096;
const MAX_IN_FLIGHT = 64;
const MAX_MESSAGE_LENGTH = 4096;

/** For each reason: this many changes are told at once, and from then on one in each interval. */
export const CHANGE_RATE = { burst: 25, everyMs: 10_000 };

type EventType = "Normal" | "Warning";

interface Budget {
  /** When the whole burst is free again, on the monotonic clock. */
  refilledAtMs: number;
  /** The latest change that found the budget spent, and how many did before it. */
  held?: { object: KubeObject; type: EventType; text: string; others: number } | undefined;
  alarm: Alarm;
}

/** Records Kubernetes Events. They are for people, so one that cannot be written is dropped. */
export class Events {
  readonly #client: KubeClient;
  readonly #runtime: Runtime;
  readonly #warn: Warn;
  readonly #saidAtMs = new Map<string, number>();
  readonly #budgets = new Map<string, Budget>();
  #inFlight = 0;

  constructor(client: KubeClient, runtime: Runtime) {
    this.#client = client;
    this.#runtime = runtime;
    this.#warn = quietWarnings(runtime.log, runtime.clock);
  }

  /** For a state that each reconcile finds again. A repeat is dropped. Returns whether it is being written. */
  record(object: KubeObject, type: EventType, reason: string, text: string): boolean {
    const { clock } = this.#runtime;
    const key = `${object.metadata.uid}/${reason}/${text.slice(0, MAX_MESSAGE_LENGTH)}`;
    const isRepeat = clock.monotonicMs() - (this.#saidAtMs.get(key) ?? Number.NEGATIVE_INFINITY) < REPEAT_AFTER_MS;
    if (isRepeat || this.#inFlight >= MAX_IN_FLIGHT) return false;
    if (this.#saidAtMs.size >= REMEMBERED) this.#saidAtMs.clear();
    this.#saidAtMs.set(key, clock.monotonicMs());
    this.#inFlight++;
    void this.#write(object, type, reason, text).then((isWritten) => {
      this.#inFlight--;
      if (!isWritten) this.#saidAtMs.delete(key);
    });
    return true;
  }

  /**
   * For a change that the caller has just stored, which a restart therefore never tells again. Thousands of clusters
   * may change together, so past the rate the latest change stands for the rest, and counts them.
   */
  recordChange(object: KubeObject, type: EventType, reason: string, text: string): void {
    const { clock, signal } = this.#runtime;
    const budget: Budget = entry(this.#budgets, reason, () => ({
      refilledAtMs: Number.NEGATIVE_INFINITY,
      alarm: new Alarm(clock, signal, () => this.#spend(reason, budget)),
    }));
    budget.held = { object, type, text, others: budget.held ? budget.held.others + 1 : 0 };
    this.#spend(reason, budget);
  }

  #spend(reason: string, budget: Budget): void {
    if (!budget.held) return;
    const { burst, everyMs } = CHANGE_RATE;
    const nowMs = this.#runtime.clock.monotonicMs();
    const waitMs = budget.refilledAtMs - (burst - 1) * everyMs - nowMs;
    if (waitMs > 0) {
      budget.alarm.within(Math.ceil(waitMs));
      return;
    }
    const { object, type, text, others } = budget.held;
    budget.held = undefined;
    budget.refilledAtMs = Math.max(budget.refilledAtMs, nowMs) + everyMs;
    void this.#write(object, type, reason, others > 0 ? `${text} (${others} more ${reason} Events left out)` : text);
  }

  async #write(
    { apiVersion, kind, metadata }: KubeObject,
    type: EventType,
    reason: string,
    text: string,
  ): Promise<boolean> {
    const { clock, random, signal } = this.#runtime;
    const { name, namespace, uid } = metadata;
    const now = timestamp(clock.wallMs());
    const suffix = Math.floor(random() * 2 ** 52).toString(16);
    try {
      // The API server takes the Events of an object without a namespace only in `default`.
      await this.#client.resource(events, namespace ?? "default").create({
        metadata: { name: `${name.slice(0, 200).replace(/[.-]+$/, "")}.${suffix}` },
        involvedObject: { apiVersion, kind, name, namespace, uid },
        type,
        reason,
        message: text.slice(0, MAX_MESSAGE_LENGTH),
        source: { component: FIELD_MANAGER },
        firstTimestamp: now,
        lastTimestamp: now,
        count: 1,
      });
      return true;
    } catch (error) {
      if (!signal.aborted) this.#warn({ cause: messageOf(error) }, "cannot record an Event");
      return false;
    }
  }
}
