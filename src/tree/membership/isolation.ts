import { type ClusterStatus, CUT_OFF } from "../../api/cluster.ts";
import { condition, findCondition } from "../../api/meta.ts";
import { Alarm } from "../../runtime/alarm.ts";
import { timestamp } from "../../runtime/clock.ts";
import type { Tree } from "../tree.ts";

/** A fail-over or a restart of the root is over sooner, and is not worth a write. */
const GRACE_HEARTBEATS = 3;

/** Whether a daemon below the root has been out of the root's reach for long enough to say so. */
export class Isolation {
  readonly #tree: Tree;
  #missed = 0;

  constructor(tree: Tree, onChange: () => void) {
    const { beacons, clock, heartbeatMs, signal } = tree;
    this.#tree = tree;
    const alarm = new Alarm(clock, signal, () => {
      const wasCutOff = this.#isCutOff;
      this.#missed = beacons.reachesRoot ? 0 : this.#missed + 1;
      if (this.#isCutOff !== wasCutOff) onChange();
      alarm.within(heartbeatMs);
    });
    alarm.within(heartbeatMs);
  }

  get #isCutOff(): boolean {
    return this.#missed >= GRACE_HEARTBEATS;
  }

  /** The status for the daemon's own Cluster, which says so while it is cut off. `stored` may say since when. */
  shownIn(status: ClusterStatus, stored: ClusterStatus | undefined): ClusterStatus {
    if (!this.#isCutOff || findCondition(status.conditions, CUT_OFF)) return status;
    const message = "it does not reach the root, so the states in its mirror are from before";
    const cutOff = { type: CUT_OFF, status: "True", reason: "NoBeacon", message } as const;
    const now = timestamp(this.#tree.clock.wallMs());
    return { ...status, conditions: [...(status.conditions ?? []), condition(stored?.conditions, cutOff, now)] };
  }
}
