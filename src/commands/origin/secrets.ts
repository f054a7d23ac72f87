import { CARRIER_LABEL } from "../../api/cluster-controller.ts";
import { OWN_LABEL, type Secret, secrets } from "../../api/core.ts";
import type { KubeClient } from "../../kube/client.ts";
import { InvalidCommand } from "./plan.ts";
import type { Secrets } from "./ports.ts";

/** The state, the tokens and the CA. The name counts too, since a Secret that is restored by hand may lose its label. */
const OWN_PREFIX = "clustercontroller-";

/** The Secrets in the daemon's namespace, but for its own, whose keys would let a command's author pass for it. */
export function secretsOf(
  client: KubeClient,
  { namespace, caSecret }: { namespace: string; caSecret: string | undefined },
): Secrets {
  const objects = client.resource(secrets, namespace);
  return {
    namespace,
    async read({ name, key }) {
      const refuse = (why: string): never => {
        throw new InvalidCommand("ForbiddenSecret", `no command may read the Secret ${name}: ${why}`);
      };
      if (name === caSecret) refuse("it holds the CA");
      if (name.startsWith(OWN_PREFIX)) refuse(`names that start with ${OWN_PREFIX} are the daemon's own`);
      const secret = await objects.get(name);
      if (!secret) return undefined;
      if (isOwn(secret)) refuse("it is the daemon's own, or a service account's token");
      const value = secret.data && Object.hasOwn(secret.data, key) ? secret.data[key] : undefined;
      return value === undefined ? undefined : { uid: secret.metadata.uid ?? "", bytes: Buffer.from(value, "base64") };
    },

    async carriers() {
      const found = [];
      for await (const { items } of objects.pages({ labelSelector: CARRIER_LABEL })) {
        for (const { metadata } of items) {
          found.push({ name: metadata.name, createdAtMs: Date.parse(metadata.creationTimestamp ?? "") });
        }
      }
      return found;
    },

    async deleteCarrier(name) {
      const metadata = (await objects.get(name))?.metadata;
      if (metadata?.labels?.[CARRIER_LABEL] !== undefined) await objects.delete(name, { uid: metadata.uid });
    },
  };
}

function isOwn({ metadata, type }: Secret): boolean {
  return metadata.labels?.[OWN_LABEL] !== undefined || type === "kubernetes.io/service-account-token";
}
