import { clusters, MIRROR_ANNOTATION } from "../api/cluster.ts";
import type { Context } from "./context.ts";

/** What to tell a user whose context is not the root's. Any daemon takes commands, so the mistake would not show. */
export async function originNotice({ client, name }: Context): Promise<string[]> {
  // A user who may not list the clusters goes without. Any other failure comes again at the write.
  const page = await client
    .resource(clusters)
    .pages({ limit: 1 })
    .next()
    .catch(() => undefined);
  if (!page || page.done) return [];
  const [cluster] = page.value.items;
  if (!cluster) {
    return [`warning: no daemon has listed a cluster in context ${name}; choose the root's with --context`];
  }
  const origin = cluster.metadata.annotations?.[MIRROR_ANNOTATION];
  if (origin === undefined) return [];
  return [
    `The origin is ${origin} (context ${name}), not the root: only ${origin} and those below it can be selected.`,
  ];
}
