import { isDeepStrictEqual } from "node:util";
import { ROOT } from "../../../src/api/cluster.ts";
import type { ObjectKey } from "../../../src/apply/converge/ports.ts";
import { dataFor, type Edition, keyOf, objectsFor } from "./editions.ts";
import type { Estate } from "./estate.ts";
import { NAMESPACE } from "./hub.ts";

export const ownerOf = (delivery: string) => `${ROOT}/${NAMESPACE}/${delivery}`;

/** How a cluster differs from exactly these editions, if it does. `isKept` tells what may stay with no owner. */
export function differenceIn(
  { hub, workloads }: Estate,
  cluster: string,
  editions: Edition[],
  isKept: (key: ObjectKey) => boolean = () => false,
): string | undefined {
  const facts = hub.factsOf(cluster);
  const rest = new Map(workloads.get(cluster).objects);
  for (const edition of editions) {
    const wanted = dataFor(edition, cluster, facts);
    for (const key of objectsFor(edition, facts).map(keyOf)) {
      const live = rest.get(key);
      rest.delete(key);
      if (!live) return `${cluster} lacks ${key}`;
      const { data } = JSON.parse(live.manifest);
      if (!isDeepStrictEqual(data, wanted)) return `${cluster} has ${key} with ${JSON.stringify({ data, wanted })}`;
      if (live.editedBy) return `${cluster} has ${key} as it was edited by hand`;
      if (live.owner !== ownerOf(edition.delivery)) return `${cluster} has ${key} with the owner ${live.owner}`;
    }
  }
  const [key, spare] = [...rest].find(([key, { owner }]) => owner || !isKept(key)) ?? [];
  return key && `${cluster} still has ${key}, of ${spare.owner ?? "no owner"}`;
}

/** How a status differs from that of a Delivery that is done in this many clusters, if it does. */
export function unreadiness({ hub }: Estate, name: string, clusters: number): string | undefined {
  const status = hub.statusOf(name);
  const { phase, selected, ready, clusters: groups = [] } = status ?? {};
  const isDone = phase === (clusters > 0 ? "Ready" : "Waiting") && selected === clusters && ready === clusters;
  if (isDone && !groups.some(({ leaving }) => leaving)) return undefined;
  return `${name} is for ${clusters} clusters, and says ${JSON.stringify({ ...status, history: undefined })}`;
}
