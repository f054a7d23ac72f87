/** What a replica can tell, without writing anything, of how it would fare as the leader. */
import { ROOT } from "../../api/cluster.ts";
import { suppliedCertificate } from "../../gateway/certificate.ts";
import type { Authority } from "../../identity/authority.ts";
import { CA_CONFIG_MAP, caFingerprint } from "../../identity/fingerprint.ts";
import { FleetTrust } from "../../identity/trust.ts";
import type { KubeClient } from "../../kube/client.ts";
import { Scope, unlessAborted } from "../../kube/scope.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { SecretStore } from "../../state/secret-store.ts";
import { TIMEOUTS } from "../../tunnel/protocol.ts";
import { secureContextOf } from "../../tunnel/secure.ts";
import { installCrds } from "../crds.ts";
import { essentialKindsOf } from "../features/table.ts";
import { hearGreeting } from "../greeting.ts";
import type { DaemonOptions } from "../options.ts";
import { inspectMember, inspectRoot, publishedCa } from "../stored-state.ts";

/** Throws what would end a leader's start, or keep it waiting. State that a first leader has yet to make is no fault. */
export async function checkStart(options: DaemonOptions, client: KubeClient, runtime: Runtime): Promise<void> {
  if (options.gateway?.files) await suppliedCertificate(options.gateway.files).load();
  if (!options.installCrds) await installCrds(client, essentialKindsOf(options), { ...runtime, install: false });
  if (options.standalone) return;
  const storage = { options, client, store: new SecretStore(client, options.namespace) };
  if (options.name === ROOT) await refuseOtherCa(client, options.namespace, await inspectRoot(storage));
  else await inspectMember(storage);
}

async function refuseOtherCa(client: KubeClient, namespace: string, authority: Authority | undefined): Promise<void> {
  const last = fingerprintIn(await publishedCa(client, namespace));
  if (!authority || !last || last === authority.trust.fingerprint) return;
  const { hasClusters } = await import("../../identity/ca-secret.ts");
  if (!(await hasClusters(client, `metadata.name!=${ROOT}`))) return;
  throw new Error(
    "its CA is not the one that the root last ran with, and would orphan the members; correct --ca-secret, " +
      `or if this CA is the right one, delete ConfigMap ${namespace}/${CA_CONFIG_MAP}`,
  );
}

/** What cannot be read proves nothing, and the leader publishes it anew. */
function fingerprintIn(certificate: string | undefined): string | undefined {
  try {
    return caFingerprint(certificate ?? "");
  } catch {
    return undefined;
  }
}

/** Throws unless this member's fleet answers at some address of its parent, whose standbys do not listen. */
export async function checkParent(
  options: DaemonOptions,
  client: KubeClient,
  { clock, signal }: Runtime,
): Promise<void> {
  const member = await inspectMember({ options, client, store: new SecretStore(client, options.namespace) });
  const scope = new Scope(signal);
  scope.setDeadline(clock, 2 * TIMEOUTS.handshakeMs);
  const dialling = { secureContext: () => secureContextOf(), outerCa: options.parentCa, lifetime: scope.signal };
  const failures: string[] = [];
  const checks = options.parents.map(async (address, index) => {
    try {
      const { hello, certificate } = await unlessAborted(hearGreeting(address, dialling), scope.signal);
      const shown = new FleetTrust(hello.ca ?? "");
      if (shown.fingerprint !== member.caFingerprint) throw new Error("it has another fleet's CA");
      const { name, path } = shown.identify(certificate ?? "");
      if (member.identity && path.length >= shown.identify(member.identity.certificate).path.length)
        throw new Error(`${name} answers there, which is not higher in the tree`);
    } catch (error) {
      failures[index] = `${address}: ${messageOf(error)}`;
      throw error;
    }
  });
  try {
    await Promise.any(checks);
  } catch {
    throw new Error(`no parent of this fleet answers at --parent-cluster: ${failures.join("; ")}`);
  } finally {
    scope.abort();
  }
}
