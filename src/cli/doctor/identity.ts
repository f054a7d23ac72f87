import { X509Certificate } from "node:crypto";
import { clusters, ROOT } from "../../api/cluster.ts";
import { secrets, secretText } from "../../api/core.ts";
import { holdsRoot } from "../../daemon/member.ts";
import type { DaemonOptions } from "../../daemon/options.ts";
import { Authority } from "../../identity/authority.ts";
import { CA_SECRET } from "../../identity/ca-secret.ts";
import { Notices } from "../../identity/notices.ts";
import { IDENTITY_DOCUMENT, identityFormat, type StoredIdentity } from "../../identity/stored-identity.ts";
import { noticesFormat } from "../../identity/stored-notices.ts";
import { FleetTrust } from "../../identity/trust.ts";
import type { KubeClient } from "../../kube/client.ts";
import { isNotFound } from "../../kube/errors.ts";
import { timestamp } from "../../runtime/clock.ts";
import { DirectoryStore } from "../../state/directory-store.ts";
import { decodeDocument, readDocument } from "../../state/document.ts";
import { SecretStore } from "../../state/secret-store.ts";
import type { Store } from "../../state/store.ts";
import { BEACON_DOCUMENT, beaconFormat } from "../../tree/beacons.ts";
import { WHEREABOUTS_DOCUMENT, whereaboutsFormat } from "../../tree/surroundings.ts";
import { type Finding, fail, failWith, inTime, ok, type Patience, skipped, warn } from "./finding.ts";

const CHECK = "identity";

/** What the daemon would know its fleet by. Without an identity, the fingerprint is the join token's. */
export interface Credentials {
  caFingerprint: string;
  identity?: StoredIdentity;
}

interface Standing {
  finding: Finding;
  credentials?: Credentials;
}

export function rejoinCure(name: string): string {
  return `start it with a token from \`clustercontroller token create --replace ${name}\``;
}

/** Reads the stored state as a daemon that starts would. `client` is undefined unless the API answers. */
export async function checkIdentity(
  options: DaemonOptions,
  client: KubeClient | undefined,
  patience: Patience,
): Promise<Standing> {
  const { stateDir, namespace } = options;
  const store = stateDir === undefined ? client && new SecretStore(client, namespace) : DirectoryStore.peek(stateDir);
  if (!store) return { finding: skipped(CHECK, "it is kept in the Kubernetes API, which cannot be used") };
  try {
    return await inTime(patience, async () => {
      const stored = await readDocument(store, IDENTITY_DOCUMENT, identityFormat);
      if (stored && stored.name !== options.name) {
        const message = `${store.locate(IDENTITY_DOCUMENT)} holds the state of cluster ${stored.name}, not of ${options.name}`;
        const cure = "correct --cluster-name, or give this daemon a --state-dir or --namespace of its own";
        return { finding: fail(CHECK, message, cure) };
      }
      if (options.name === ROOT) return { finding: await checkAuthority(options, client) };
      return stored ? checkMember(options, store, stored, patience.clock.wallMs()) : checkNewcomer(options, client);
    });
  } catch (error) {
    return { finding: failWith(CHECK, error, "run doctor as the daemon's user, and let it read its state and token") };
  }
}

async function checkMember(
  options: DaemonOptions,
  store: Store,
  identity: StoredIdentity,
  nowMs: number,
): Promise<Standing> {
  const trust = new FleetTrust(identity.caCertificate);
  const { name, path, key, expiresAtMs } = trust.identify(identity.certificate);
  // A damaged one of these stops the daemon too.
  await readDocument(store, WHEREABOUTS_DOCUMENT, whereaboutsFormat);
  await readDocument(store, BEACON_DOCUMENT, beaconFormat);
  const notices = new Notices(trust);
  for await (const [page, text] of store.scan("notices")) {
    notices.add(decodeDocument(noticesFormat, text, store.locate(page)));
  }
  const caFingerprint = trust.fingerprint;
  if (notices.isRevoked(key)) {
    const token = options.joinToken();
    const finding =
      token && token.id !== identity.tokenId && token.caFingerprint === caFingerprint
        ? warn(CHECK, `${name} was revoked`, `start the daemon, which will join again with token ${token.id}`)
        : fail(CHECK, `${name} was revoked`, rejoinCure(name));
    return { finding, credentials: { caFingerprint } };
  }
  const finding =
    expiresAtMs < nowMs
      ? warn(
          CHECK,
          `by this machine's clock, the certificate of ${name} expired at ${timestamp(expiresAtMs)}`,
          "start the daemon, which renews it as soon as it reaches the root",
        )
      : ok(CHECK, `${path.join("/")}, with a certificate that is good until ${timestamp(expiresAtMs)}`);
  return { finding, credentials: { caFingerprint, identity } };
}

async function checkNewcomer(options: DaemonOptions, client: KubeClient | undefined): Promise<Standing> {
  const { name, namespace, stateDir } = options;
  if (client && stateDir === undefined && (await holdsRoot(client, namespace))) {
    const cure = "correct --kube-config, or give this daemon a --state-dir or --namespace of its own";
    return { finding: fail(CHECK, `namespace ${namespace} holds the state of a root, not of ${name}`, cure) };
  }
  const token = options.joinToken();
  if (!token) {
    const cure = "set --join-token to what `clustercontroller token create` prints in the root cluster";
    return { finding: fail(CHECK, `${name} has not joined yet, and has no join token`, cure) };
  }
  return {
    finding: ok(CHECK, `${name} has not joined yet, and will offer token ${token.id}`),
    credentials: { caFingerprint: token.caFingerprint },
  };
}

async function checkAuthority(
  { namespace, caSecret }: DaemonOptions,
  client: KubeClient | undefined,
): Promise<Finding> {
  if (!client) return skipped(CHECK, "the fleet's CA is kept in the Kubernetes API, which cannot be used");
  const where = `Secret ${namespace}/${caSecret ?? CA_SECRET}`;
  const secret = await client.resource(secrets, namespace).get(caSecret ?? CA_SECRET);
  if (!secret) {
    if (caSecret) return fail(CHECK, `${where} does not exist`, "create it, or correct --ca-secret or --namespace");
    if (!(await hasClusters(client))) return ok(CHECK, `a new root, which will make the fleet's CA in ${where}`);
    const cure = "restore the Secret, correct --namespace, or set --parent-cluster if this is a member";
    return fail(CHECK, `there are Cluster objects but no ${where}, and a new CA would orphan them`, cure);
  }
  const certificate = secretText(secret, "tls.crt") ?? "";
  try {
    await Authority.open({ certificate, privateKey: secretText(secret, "tls.key") ?? "" });
  } catch (error) {
    const finding = failWith(CHECK, error, "restore it from a backup");
    return { ...finding, message: `${where} does not hold a usable CA: ${finding.message}` };
  }
  const until = timestamp(Date.parse(new X509Certificate(certificate).validTo));
  return ok(CHECK, `the root, with the fleet's CA in ${where}, dated until ${until}`);
}

async function hasClusters(client: KubeClient): Promise<boolean> {
  try {
    for await (const { items } of client.resource(clusters).pages({ limit: 1 })) if (items.length > 0) return true;
  } catch (error) {
    if (!isNotFound(error)) throw error;
  }
  return false;
}
