/** Keeps an older write from undoing a later one. */

import type { ObjectRef } from "../../apply/manifest.ts";
import { messageOf } from "../../runtime/errors.ts";
import { supersededMessage } from "../supersession.ts";
import { describeTouch, mayOverlap, type Touch } from "./footprint.ts";
import type { Imprint, Marks } from "./marks.ts";

/** Where the cluster serves a kind, if it does. Throws if the cluster cannot say. */
export type FindKind = (ref: ObjectRef) => Promise<{ name: string; namespaced: boolean } | undefined>;

/** Why this write must not run, if it must not. Discovery is asked only where a later write may overlap it. */
export async function objectionTo(
  { write, touches }: Imprint,
  marks: Marks,
  findKind: FindKind,
): Promise<string | undefined> {
  const named = touches.filter(({ isUnnamed }) => !isUnnamed);
  if (named.length === 0) return undefined;
  // Taken with the marks, since another origin's write may move it while we ask.
  const isBeyondHorizon = marks.isBeyondHorizon(write);
  for (const { write: later, touch: theirs } of marks.after(write)) {
    for (const ours of named) {
      // Most applications share an object, such as their Namespace. To apply it just as it is undoes nothing.
      if (!mayOverlap(ours, theirs) || (ours.digest !== undefined && ours.digest === theirs.digest)) continue;
      try {
        const [a, b] = [await placed(ours, findKind), await placed(theirs, findKind)];
        if (!mayOverlap(a, b)) continue;
        const by = { name: later.name, ...(later.origin !== write.origin && { origin: later.origin }) };
        return supersededMessage(by, describeTouch(a.name === undefined ? b : a));
      } catch (error) {
        return `not run, because it may undo ${later.name}, and the cluster cannot tell: ${messageOf(error)}`;
      }
    }
  }
  return isBeyondHorizon
    ? "not run, because the cluster no longer remembers all that was written after it; retry --force runs it"
    : undefined;
}

async function placed(touch: Touch, findKind: FindKind): Promise<Touch> {
  const { apiVersion, kind, namespace, name = "" } = touch;
  const served = apiVersion && kind && (await findKind({ apiVersion, kind, name }));
  return served ? { ...touch, plural: served.name, namespace: served.namespaced ? namespace : "" } : touch;
}

/** Each origin's writes take turns. This makes those of different origins do so too, where they may overlap. */
export class Claims {
  readonly #held = new Set<{ footprint: readonly Touch[]; released: Promise<void> }>();

  /** Resolves, to the function that releases it, once every overlapping claim that was made earlier is released. */
  async take(footprint: readonly Touch[]): Promise<() => void> {
    const rivals = [...this.#held].filter((held) =>
      held.footprint.some((a) => footprint.some((b) => mayOverlap(a, b))),
    );
    let resolve = (): void => {};
    const claim = { footprint, released: new Promise<void>((release) => (resolve = release)) };
    this.#held.add(claim);
    await Promise.all(rivals.map(({ released }) => released));
    return () => {
      this.#held.delete(claim);
      resolve();
    };
  }
}
