import { ROOT } from "../../api/cluster.ts";
import { INTERVALS } from "../context.ts";
import type { Tree } from "../tree.ts";
import type { Directory } from "./directory.ts";

/**
 * A root that has just started may be from a backup, and the first cluster to dial it may be one that it has since
 * revoked. Children hand over their notices before their routes, so a second child is a witness against the first.
 *
 * The function returned turns true, for good, once there is a witness, none is expected, or each has had time to dial.
 */
export function awaitWitnesses({ clock, heartbeatMs, router }: Tree, directory: Directory): () => boolean {
  const untilMs = clock.monotonicMs() + heartbeatMs * INTERVALS.redial;
  const hasWitness = (): boolean =>
    new Set(Array.from(router.routes.values(), ({ link }) => link.peer.member.key)).size >= 2;
  const expectsMore = (): boolean =>
    directory.cache
      .values()
      .some(
        ({ metadata: { name }, status }) => name !== ROOT && status?.phase === "Online" && !router.routes.get(name),
      );
  let heard = !expectsMore();
  return () => {
    heard ||= clock.monotonicMs() >= untilMs || hasWitness() || !expectsMore();
    return heard;
  };
}
