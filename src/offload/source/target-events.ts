import { type DelegatePod, MAX_EVENT_LENGTH, MAX_EVENTS } from "../../api/delegate-pod.ts";
import type { Pod } from "../../api/workloads.ts";
import type { Events } from "../../kube/events.ts";
import type { Clock } from "../../runtime/clock.ts";

/** For each target. A thousand pods that start together have about four each. */
export const TARGET_EVENT_RATE = { burst: 5000, everyMs: 100 };

/** Shows a delegate's Events on its pod. Another cluster writes them, and must not be able to fill this one's etcd. */
export class TargetEvents {
  readonly #events: Pick<Events, "record">;
  readonly #clock: Clock;
  /** By the session with a target: when its whole burst is free again. */
  readonly #refilledAtMs = new WeakMap<object, number>();

  constructor(events: Pick<Events, "record">, clock: Clock) {
    this.#events = events;
    this.#clock = clock;
  }

  show(pod: Pod, session: object, delegate: DelegatePod): void {
    const { burst, everyMs } = TARGET_EVENT_RATE;
    const nowMs = this.#clock.monotonicMs();
    for (const { type, reason, message } of delegate.status?.events?.slice(0, MAX_EVENTS) ?? []) {
      const refilledAtMs = Math.max(this.#refilledAtMs.get(session) ?? nowMs, nowMs) + everyMs;
      if (refilledAtMs - nowMs > burst * everyMs) return;
      const text = message.slice(0, MAX_EVENT_LENGTH);
      if (this.#events.record(pod, type === "Normal" ? type : "Warning", reason.slice(0, 128), text)) {
        this.#refilledAtMs.set(session, refilledAtMs);
      }
    }
  }
}
