import { clusterName, ROOT } from "../../../api/cluster.ts";
import { Untrusted } from "../../../identity/trust.ts";
import { parseValue } from "../../../runtime/parse.ts";
import { type Announcement, openAnnouncement } from "../../../tree/announcement.ts";
import type { Tree } from "../../../tree/tree.ts";
import { vouchedSchema } from "../messages.ts";

const SERVICE = "announcement";

type Presence = Pick<Announcement, "member" | "encryptionKey" | "takes">;

/** On the root: shows an origin the announcement of a cluster that has failed over to a parent outside its subtree. */
export function serveAnnouncements({ requests, router }: Tree): void {
  requests.serve(SERVICE, (body) => router.routes.get(parseValue(clusterName, body, "a name"))?.announcement.signed);
}

/** What a cluster says of itself, if it is this one or is attached beneath it. */
export function presenceBelow({ identity, pairKeys, router, takes }: Tree, cluster: string): Presence | undefined {
  if (cluster !== identity.name) return router.routes.get(cluster)?.announcement;
  return { member: identity.member, encryptionKey: pairKeys.own.encryptionKey, takes: [...takes] };
}

/** Undefined if the root has no route to it either. */
export async function presenceElsewhere(tree: Tree, cluster: string): Promise<Presence | undefined> {
  const { identity, notices, requests } = tree;
  const signed = parseValue(vouchedSchema.nullable(), await requests.call(ROOT, SERVICE, cluster), "an announcement");
  if (!signed) return undefined;
  const announcement = openAnnouncement(identity.trust, signed);
  const { name, key } = announcement.member;
  if (name !== cluster || notices.isRevoked(key)) throw new Untrusted(`the announcement is not that of ${cluster}`);
  return announcement;
}
