import { isDeepStrictEqual } from "node:util";
import type { Converger, ObjectKey, Ownership } from "../../apply/converge/ports.ts";
import type { Weight } from "../../apply/helm/ports.ts";
import { digestOf } from "../../runtime/digest.ts";
import { prunesTooMany } from "../mass-removal.ts";
import type { ClusterFacts, Report, RunOrder } from "../order.ts";
import { RenderError } from "../revision/errors.ts";
import type { Revision } from "../revision/revision.ts";
import { bundleOf } from "./bundle.ts";
import type { Standing } from "./record.ts";
import type { Loaded } from "./rendition.ts";

type Weighed = NonNullable<Standing["weighed"]>;

/**
 * The report that halts an order, if a change of the cluster's own facts would prune too much. It counts only what
 * the same revision would have kept with the facts of before. The origin has weighed what revisions drop, one by one,
 * except where one is a chart.
 */
export async function massRemovalBy(
  order: RunOrder,
  { revision, bundle }: Loaded,
  weighed: Weighed | undefined,
  { converger, ownership }: { converger: Converger; ownership: Ownership },
): Promise<Report | undefined> {
  if (order.prune && bundle.weigh)
    return haltFor("this revision, as it is rendered here,", await bundle.weigh(ownership), order);
  if (!order.prune || !weighed || isDeepStrictEqual(weighed.facts, order.cluster)) return undefined;
  const had = ownership.inventory.entries.length;
  const staying = new Set(await bundle.keys());
  const asBefore = await keysAsBefore(revision, order, weighed, converger);
  const lost = asBefore && new Set(asBefore.filter((key) => !staying.has(key)));
  if (!prunesTooMany(lost?.size ?? had, had)) return undefined;

  const { surplus } = await bundle.converge(ownership, { writes: "none" });
  const pruned = surplus.filter((key) => lost?.has(key) ?? true);
  return haltFor("a change of this cluster's labels or values", { pruned, had }, order);
}

function haltFor(cause: string, { pruned, had, isEmpty }: Weight, order: RunOrder): Report | undefined {
  const removal = digestOf(pruned.toSorted().join("\n")).slice(0, 32);
  const isTooMany = isEmpty ? pruned.length > 0 : prunesTooMany(pruned.length, had);
  if (!isTooMany || removal === order.allowedRemoval) return undefined;
  const message = `${cause} would prune ${pruned.length} of its ${had} objects`;
  return { state: "Waiting", reason: "MassRemoval", message, removal };
}

/** What the next order is weighed against, once this one has begun. One that prunes nothing was not weighed. */
export function weighedAfter(order: RunOrder, revision: Revision, before: Weighed | undefined): Weighed {
  if (before && !order.prune) return before;
  return { facts: order.cluster, variants: revision.variants.map(({ name }) => name) };
}

/** Undefined if the revision does not render with the facts of before, and then all that goes is counted. */
async function keysAsBefore(
  revision: Revision,
  order: RunOrder,
  { facts, variants: known }: Weighed,
  converger: Converger,
): Promise<ObjectKey[] | undefined> {
  const now = order.cluster;
  // A variant that is new came with a revision.
  const variants = [...facts.variants, ...now.variants.filter((name) => !known.includes(name))];
  const attempts: ClusterFacts[] = [
    { ...facts, variants },
    // The facts of before have only what their revision used.
    { ...facts, variants, labels: { ...now.labels, ...facts.labels }, values: { ...now.values, ...facts.values } },
  ];
  for (const cluster of attempts) {
    try {
      return await (await bundleOf(revision, { ...order, cluster }, converger)).keys();
    } catch (error) {
      if (!(error instanceof RenderError)) throw error;
    }
  }
  return undefined;
}
