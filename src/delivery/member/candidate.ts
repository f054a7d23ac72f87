import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../runtime/errors.ts";
import { StoreRefusal } from "../../state/store.ts";
import type { Report, RunOrder } from "../order.ts";
import { Gate } from "./confirm-gate.ts";
import type { Confirmation } from "./confirmation.ts";
import { type Context, NEIGHBOURS_POLL_MS, ownershipOf } from "./context.ts";
import { massRemovalBy, weighedAfter } from "./removal-guard.ts";
import type { Rendition } from "./rendition.ts";
import { someOf } from "./verdict.ts";
import { awaitWindow } from "./window.ts";

const STORE_RETRY_MS = 10_000;

/** An order that has yet to begin. Until it does, the cluster is kept on the one before. */
export class Candidate {
  readonly rendition: Rendition;
  readonly #gate: Gate;
  #halt: Report | undefined;
  #hasWaited = false;

  constructor(rendition: Rendition, origin: string) {
    this.rendition = rendition;
    this.#gate = new Gate(rendition.order, origin);
  }

  close(): void {
    this.rendition.close();
    this.#gate.close();
  }

  /** Once it has begun, it is the record's order. Otherwise this tells why not, if there is anything to tell. */
  async begin(context: Context, confirmation: Confirmation): Promise<"Begun" | Report | undefined> {
    const { record, neighbours, ports, wake, signal } = context;
    const { order, keys } = this.rendition;
    const { obstacle, isChart } = this.rendition;
    // A chart may not render until what it depends on is there.
    if (!keys && !(isChart && obstacle)) return obstacle;
    if (this.#halt) return this.#halt;
    const { order: before, weighed } = record.standing;
    const isSame = before !== undefined && hasSameObjects(before, order);
    const barred = isSame ? undefined : this.#gate.bar(context);
    if (barred) return barred;
    const unmet = isSame ? [] : neighbours.unmetAmong(order.dependsOn);
    if (unmet.length > 0) {
      this.#hasWaited = true;
      wake(NEIGHBOURS_POLL_MS);
      return { state: "Waiting", reason: "DependsOn", message: `waiting for ${someOf(unmet)}` };
    }
    if (this.#hasWaited) this.rendition.refresh();
    this.#hasWaited = false;
    if (!keys) return this.rendition.obstacle;
    const shut = isSame ? undefined : awaitWindow(order, before, context);
    if (shut) return shut;
    const unlinked = isSame ? undefined : this.#gate.obstacle(context);
    if (unlinked) return unlinked === "Dialling" ? undefined : unlinked;
    const loaded = this.rendition.load();
    if (!loaded) return this.rendition.obstacle;
    const ownership = ownershipOf(context);
    const isWeighed = isSame && before.prune;
    if (!isWeighed) this.#halt = await massRemovalBy(order, loaded, weighed, { converger: ports.converger, ownership });
    if (this.#halt) return this.#halt;

    signal.throwIfAborted();
    try {
      const next = weighedAfter(order, loaded.revision, weighed);
      if (!isSame)
        return (await confirmation.open(context, loaded.bundle, { order, stage: "Begun", weighed: next })) ?? "Begun";
      await record.update({ order, weighed: next });
      return "Begun";
    } catch (error) {
      wake(STORE_RETRY_MS);
      const state = error instanceof StoreRefusal ? "Failed" : "Progressing";
      return { state, reason: "NotStored", message: `cannot record the revision: ${messageOf(error)}` };
    }
  }
}

function hasSameObjects(one: RunOrder, other: RunOrder): boolean {
  return one.content.digest === other.content.digest && isDeepStrictEqual(one.cluster, other.cluster);
}
