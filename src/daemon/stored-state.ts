/** Reads a daemon's stored state, and refuses what its options contradict. Nothing here writes. */
import { ROOT } from "../api/cluster.ts";
import { configMaps } from "../api/core.ts";
import type { Authority } from "../identity/authority.ts";
import { CA_CONFIG_MAP } from "../identity/fingerprint.ts";
import { IDENTITY_DOCUMENT, identityFormat, type StoredIdentity } from "../identity/stored-identity.ts";
import { readNotices } from "../identity/stored-notices.ts";
import type { JoinToken } from "../identity/token.ts";
import { FleetTrust } from "../identity/trust.ts";
import type { KubeClient } from "../kube/client.ts";
import { isForbidden } from "../kube/errors.ts";
import { FatalError, UsageError } from "../runtime/errors.ts";
import { readDocument } from "../state/document.ts";
import { SecretStore } from "../state/secret-store.ts";
import { BEACON_DOCUMENT, beaconFormat } from "../tree/beacons.ts";
import { WHEREABOUTS_DOCUMENT, whereaboutsFormat } from "../tree/surroundings.ts";
import type { DaemonOptions } from "./options.ts";
import type { Setting } from "./setting.ts";

type Storage = Pick<Setting, "options" | "client" | "store">;

/** How a member would start: with its identity, or by joining with a token. */
export type MemberState = { caFingerprint: string } & (
  | { identity: StoredIdentity }
  | { identity?: undefined; token: JoinToken; wasRevoked: boolean }
);

/** Undefined for a member that has not joined, and for the root, which stores none. */
export async function readIdentity({ options, client, store }: Storage): Promise<StoredIdentity | undefined> {
  const { name, namespace, stateDir } = options;
  const stored = await readDocument(store, IDENTITY_DOCUMENT, identityFormat);
  const elsewhere = "or give this daemon a --state-dir or --namespace of its own";
  if (stored && stored.name !== name) {
    throw new UsageError(
      `${store.locate(IDENTITY_DOCUMENT)} holds the state of cluster ${stored.name}, not of ` +
        (name === ROOT
          ? "a root; set --cluster-name and --parent-cluster"
          : `${name}; correct --cluster-name, ${elsewhere}`),
    );
  }
  // A member's identity, stored there by way of a wrong kubeconfig, would keep the root from starting again.
  if (!stored && name !== ROOT && client && stateDir === undefined && (await publishedCa(client, namespace))) {
    throw new UsageError(
      `namespace ${namespace} holds the state of a root (ConfigMap ${CA_CONFIG_MAP}), not of ${name}; ` +
        `correct --kube-config, ${elsewhere}`,
    );
  }
  return stored;
}

/** In PEM, the CA's certificate of the root that last ran in this namespace. */
export async function publishedCa(client: KubeClient, namespace: string): Promise<string | undefined> {
  try {
    return (await client.resource(configMaps, namespace).get(CA_CONFIG_MAP))?.data?.["ca.crt"];
  } catch (error) {
    // A member needs no right on ConfigMaps, and the root's own credentials have it.
    if (isForbidden(error)) return undefined;
    throw error;
  }
}

/** `previous` is an identity that was revoked. Only a token that is new to this daemon brings it back. */
export function tokenToJoin({ name, joinToken }: DaemonOptions, previous: StoredIdentity | undefined): JoinToken {
  const token = joinToken();
  if (previous && (!token || token.id === previous.tokenId)) throw revoked(name);
  if (!token) {
    throw new UsageError(
      `${name} has not joined yet, and has no join token; set --join-token to what \`clustercontroller token create\` prints in the root cluster`,
    );
  }
  if (previous && token.caFingerprint !== new FleetTrust(previous.caCertificate).fingerprint) {
    throw new FatalError("the stored state is of another fleet than the join token; start with an empty state");
  }
  return token;
}

export function rejoinCure(name: string): string {
  return `to join again, start it with a token from \`clustercontroller token create --replace ${name}\``;
}

export function revoked(name: string): FatalError {
  return new FatalError(`cluster ${name} was revoked; ${rejoinCure(name)}`);
}

/** Throws what the member's start would. */
export async function inspectMember(storage: Storage): Promise<MemberState> {
  const { options, store } = storage;
  const identity = await readIdentity(storage);
  if (identity) {
    const trust = new FleetTrust(identity.caCertificate);
    await readDocument(store, WHEREABOUTS_DOCUMENT, whereaboutsFormat);
    await readDocument(store, BEACON_DOCUMENT, beaconFormat);
    const { notices } = await readNotices(trust, store);
    if (!notices.isRevoked(trust.identify(identity.certificate).key))
      return { caFingerprint: trust.fingerprint, identity };
  }
  const token = tokenToJoin(options, identity);
  return { caFingerprint: token.caFingerprint, token, wasRevoked: identity !== undefined };
}

/** Throws what the root's start would. Undefined for a new root, which has yet to make the fleet's CA. */
export async function inspectRoot(storage: Storage & { client: KubeClient }): Promise<Authority | undefined> {
  const { client, options } = storage;
  await readIdentity(storage);
  const { readAuthority } = await import("../identity/ca-secret.ts");
  const authority = await readAuthority(client, { namespace: options.namespace, secretName: options.caSecret });
  if (authority) await readNotices(authority.trust, new SecretStore(client, options.namespace));
  return authority;
}
