import { clusters } from "../api/cluster.ts";
import { configMaps, OWN_LABEL, type Secret, secretData, secrets, secretText } from "../api/core.ts";
import { GROUP } from "../api/kind.ts";
import type { KubeClient } from "../kube/client.ts";
import { isNotFound } from "../kube/errors.ts";
import { FatalError, messageOf } from "../runtime/errors.ts";
import { Authority } from "./authority.ts";
import { CA_CONFIG_MAP } from "./fingerprint.ts";
import { certificatePem } from "./trust.ts";

export const CA_SECRET = "clustercontroller-ca";

interface CaSource {
  namespace: string;
  /** From `--ca-secret`. With it, no CA is ever made. */
  secretName: string | undefined;
}

/** Opens the fleet's CA, making it at the first start, and publishes its certificate for `token create`. */
export async function openAuthority(client: KubeClient, source: CaSource & { nowMs: number }): Promise<Authority> {
  const { namespace, nowMs } = source;
  const authority =
    (await readAuthority(client, source)) ?? (await authorityIn(await createCa(client, namespace, nowMs)));
  await publishAuthority(client, namespace, authority);
  return authority;
}

/** Undefined only where a new CA may be made. It writes nothing. */
export async function readAuthority(
  client: KubeClient,
  { namespace, secretName }: CaSource,
): Promise<Authority | undefined> {
  const read = (): Promise<Secret | undefined> => client.resource(secrets, namespace).get(secretName ?? CA_SECRET);
  let secret = await read();
  if (secret) return authorityIn(secret);
  if (secretName) {
    throw new Error(
      `--ca-secret names Secret ${namespace}/${secretName}, which does not exist; create it, or correct the name`,
    );
  }
  if (!(await hasClusters(client))) return undefined;
  // Another replica may have made the CA, and then its Cluster, since the first look.
  secret = await read();
  if (secret) return authorityIn(secret);
  throw new FatalError(
    `this cluster has Cluster objects but no Secret ${namespace}/${CA_SECRET}, and a new CA would orphan them; ` +
      "restore the Secret, correct --namespace, or set --parent-cluster if this is a member. " +
      "To start a new fleet, delete the Cluster objects",
  );
}

export async function hasClusters(client: KubeClient, fieldSelector?: string): Promise<boolean> {
  try {
    for await (const { items } of client.resource(clusters).pages({ fieldSelector, limit: 1 })) {
      if (items.length > 0) return true;
    }
  } catch (error) {
    if (!isNotFound(error)) throw error;
  }
  return false;
}

function authorityIn(secret: Secret): Promise<Authority> {
  const { namespace, name } = secret.metadata;
  return Authority.open({
    certificate: secretText(secret, "tls.crt") ?? "",
    privateKey: secretText(secret, "tls.key") ?? "",
  }).catch((error: unknown) => {
    throw new FatalError(
      `Secret ${namespace}/${name} does not hold a usable CA in tls.crt and tls.key: ${messageOf(error)}; ` +
        "mend it, or restore it from a backup",
    );
  });
}

/** A replica that loses the race to create it gets a conflict, and reads the winner's on its next try. */
async function createCa(client: KubeClient, namespace: string, nowMs: number): Promise<Secret> {
  const ca = await Authority.generate(nowMs);
  return client.resource(secrets, namespace).create({
    metadata: { name: CA_SECRET, namespace, labels: { [OWN_LABEL]: "ca" }, annotations: { [`${GROUP}/format`]: "1" } },
    type: "kubernetes.io/tls",
    data: secretData({ "tls.crt": ca.certificate, "tls.key": ca.privateKey }),
  });
}

export async function publishAuthority(client: KubeClient, namespace: string, { trust }: Authority): Promise<void> {
  const pem = certificatePem(trust.caCertificate);
  const objects = client.resource(configMaps, namespace);
  if ((await objects.get(CA_CONFIG_MAP))?.data?.["ca.crt"] === pem) return;
  await objects.apply({
    metadata: { name: CA_CONFIG_MAP, namespace, labels: { [OWN_LABEL]: "ca" } },
    data: { "ca.crt": pem },
  });
}
