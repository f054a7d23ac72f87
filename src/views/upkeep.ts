import { type Cluster, CUT_OFF, clusters, MIRROR_ANNOTATION, ROOT } from "../api/cluster.ts";
import { findCondition } from "../api/meta.ts";
import type { KubeClient } from "../kube/client.ts";
import { ApiError } from "../kube/errors.ts";
import { readPresence } from "../kube/presence.ts";
import { formatDuration } from "../runtime/duration.ts";

/** Whether the states on a cluster's Cluster objects are being kept true. An idle fleet writes none, so their age says nothing. */
export type Upkeep = { state: "kept" } | { state: "unkept" | "unknown"; message: string };

/** `namespace` is the daemon's. It throws only if the API server does not answer. */
export async function readUpkeep(client: KubeClient, namespace: string): Promise<Upkeep> {
  try {
    const keeper = await findKeeper(client);
    return keeper ? await upkeepBy(keeper, client, namespace) : unknown("the daemon has no Cluster object here");
  } catch (error) {
    if (error instanceof ApiError) return unknown(`the API server answered ${error.status}`);
    throw error;
  }
}

async function upkeepBy(keeper: Cluster, client: KubeClient, namespace: string): Promise<Upkeep> {
  const { name } = keeper.metadata;
  const presence = await readPresence(client, namespace, keeper);
  if (presence.state === "stopped") {
    const daemon = name === ROOT ? "it" : `the daemon of ${name}, which copies them from the root,`;
    return unkept(`${daemon} was last heard from ${formatDuration(Math.max(1000, presence.forMs))} ago`);
  }
  const cutOff = findCondition(keeper.status?.conditions, CUT_OFF);
  if (cutOff) return unkept(`${name} has not reached the root since ${cutOff.lastTransitionTime}`);
  return presence.state === "running" ? { state: "kept" } : unknown(presence.reason);
}

/** The Cluster of the daemon that writes the others. It only lists, which is all that a viewer needs to be allowed. */
async function findKeeper(client: KubeClient): Promise<Cluster | undefined> {
  const objects = client.resource(clusters);
  const page = await objects.pages({ limit: 1 }).next();
  const name = (!page.done && page.value.items[0]?.metadata.annotations?.[MIRROR_ANNOTATION]) || ROOT;
  return (await objects.list({ fieldSelector: `metadata.name=${name}` }))[0];
}

function unkept(cause: string): Upkeep {
  return { state: "unkept", message: `No root daemon is keeping these states: ${cause}.` };
}

function unknown(cause: string): Upkeep {
  return { state: "unknown", message: `Cannot tell whether a daemon is keeping these states: ${cause}.` };
}
