import type { ResourceList, Resources } from "./resources.ts";

/** What one peer's pods request, out of a cluster's `lent` figure, whose keys are `<peer>/<resource>`. */
export function lentTo(resources: Resources | undefined, peer: string): ResourceList {
  const own = Object.entries(resources?.lent ?? {}).filter(([key]) => key.startsWith(`${peer}/`));
  return Object.fromEntries(own.map(([key, amount]) => [key.slice(peer.length + 1), amount]));
}
