import type { TreeLink } from "../../tree/context.ts";
import type { Tree } from "../../tree/tree.ts";
import { CONTENT_CAPABILITY } from "../../tunnel/protocol.ts";

/**
 * Whom to ask for an origin's content, nearest first: the peer on the way there, and then, to reach past one that
 * keeps no content, the home ancestors below the origin. Each is nearer to the origin, so no ask goes in a circle.
 */
export function sourcesOf(
  { identity, notices }: Pick<Tree, "identity" | "notices">,
  origin: string,
  link: TreeLink,
): string[] {
  const peer = link.peer.member.name;
  if (peer === origin) return [origin];
  const ancestors = notices.currentPath(identity.member.path).slice(0, -1);
  const below = ancestors.includes(origin) ? ancestors.slice(ancestors.indexOf(origin) + 1) : [];
  // An ancestor that is no higher than the peer may be the very one whose loss brought us here.
  const beyond = below.filter((name) => ancestors.indexOf(name) < link.peer.member.path.length - 1).toReversed();
  return [...(link.hello.capabilities.includes(CONTENT_CAPABILITY) ? [peer] : []), ...beyond, origin];
}
