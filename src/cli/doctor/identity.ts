import { X509Certificate } from "node:crypto";
import { ROOT } from "../../api/cluster.ts";
import type { DaemonOptions } from "../../daemon/options.ts";
import { inspectMember, inspectRoot, type MemberState } from "../../daemon/stored-state.ts";
import type { Authority } from "../../identity/authority.ts";
import { CA_SECRET } from "../../identity/ca-secret.ts";
import { certificatePem, FleetTrust } from "../../identity/trust.ts";
import type { KubeClient } from "../../kube/client.ts";
import { timestamp } from "../../runtime/clock.ts";
import { DirectoryStore } from "../../state/directory-store.ts";
import { SecretStore } from "../../state/secret-store.ts";
import { type Finding, failWith, inTime, ok, type Patience, skipped, warn } from "./finding.ts";

const CHECK = "identity";

interface Standing {
  finding: Finding;
  member?: MemberState;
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
      if (options.name !== ROOT) {
        const member = await inspectMember({ options, client, store });
        return { finding: judgeMember(options.name, member, patience.clock.wallMs()), member };
      }
      if (client) return { finding: judgeRoot(options, await inspectRoot({ options, client, store })) };
      return { finding: skipped(CHECK, "the fleet's CA is kept in the Kubernetes API, which cannot be used") };
    });
  } catch (error) {
    return { finding: failWith(CHECK, error, "run doctor as the daemon's user, and let it read its state and token") };
  }
}

function judgeMember(name: string, member: MemberState, nowMs: number): Finding {
  if (!member.identity) {
    return member.wasRevoked
      ? warn(CHECK, `${name} was revoked`, `start the daemon, which will join again with token ${member.token.id}`)
      : ok(CHECK, `${name} has not joined yet, and will offer token ${member.token.id}`);
  }
  const { path, expiresAtMs } = new FleetTrust(member.identity.caCertificate).identify(member.identity.certificate);
  return expiresAtMs < nowMs
    ? warn(
        CHECK,
        `by this machine's clock, the certificate of ${name} expired at ${timestamp(expiresAtMs)}`,
        "start the daemon, which renews it as soon as it reaches the root",
      )
    : ok(CHECK, `${path.join("/")}, with a certificate that is good until ${timestamp(expiresAtMs)}`);
}

function judgeRoot({ namespace, caSecret }: DaemonOptions, authority: Authority | undefined): Finding {
  const where = `Secret ${namespace}/${caSecret ?? CA_SECRET}`;
  if (!authority) return ok(CHECK, `a new root, which will make the fleet's CA in ${where}`);
  const { validTo } = new X509Certificate(certificatePem(authority.trust.caCertificate));
  return ok(CHECK, `the root, with the fleet's CA in ${where}, dated until ${timestamp(Date.parse(validTo))}`);
}
