import { configMaps } from "../api/core.ts";
import { AUTHENTICATED_GROUP, groupBinding, roleBindings, roles } from "../api/rbac.ts";
import type { KubeClient } from "../kube/client.ts";
import { ensureObject } from "../kube/ensure.ts";

export const GATEWAY_CONFIG_MAP = "clustercontroller-gateway";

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
