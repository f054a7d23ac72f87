import { configMaps } from "../api/core.ts";
import { helmReleaseOf } from "../api/helm.ts";
import type { Resource } from "../api/meta.ts";
import { AUTHENTICATED_GROUP, groupBinding, roleBindings, roles } from "../api/rbac.ts";
import type { KubeClient } from "../kube/client.ts";
import { ensureObject } from "../kube/ensure.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Runtime } from "../runtime/runtime.ts";

export const GATEWAY_CONFIG_MAP = "clustercontroller-gateway";
/** There is one of each with that name. */
export const PUBLISHED: readonly Resource[] = [configMaps, roleBindings, roles];

/** Tells every user of this cluster where the gateway is and, if their system cannot know, which CA to trust. */
export async function publish(
  client: KubeClient,
  namespace: string,
  url: string,
  ca: string | undefined,
): Promise<void> {
  const name = GATEWAY_CONFIG_MAP;
  const data = { url, ...(ca !== undefined && { "ca.crt": ca }) };
  const rules = [{ apiGroups: [""], resources: [configMaps.plural], resourceNames: [name], verbs: ["get"] }];
  await ensureObject(client.resource(configMaps, namespace), { metadata: { name }, data });
  await ensureObject(client.resource(roles, namespace), { metadata: { name }, rules });
  await ensureObject(client.resource(roleBindings, namespace), groupBinding(name, AUTHENTICATED_GROUP, "Role", name));
}

/** What is left from when the daemon had `--gateway-listen` would send users to an address where nothing listens. */
export async function unpublish(client: KubeClient, namespace: string, { log }: Runtime): Promise<void> {
  try {
    for (const resource of PUBLISHED) {
      const objects = client.resource(resource, namespace);
      const stored = await objects.get(GATEWAY_CONFIG_MAP);
      if (stored && !helmReleaseOf(stored)) await objects.delete(GATEWAY_CONFIG_MAP, { uid: stored.metadata.uid });
    }
  } catch (error) {
    log.debug({ cause: messageOf(error) }, "cannot remove an old address of the gateway");
  }
}
