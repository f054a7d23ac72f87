/** A daemon that still runs would put back whatever an uninstall removes. */
import { advertisements, OWN_ADVERTISEMENT } from "../../api/advertisement.ts";
import { helmReleaseOf } from "../../api/helm.ts";
import { type Lease, leases } from "../../api/lease.ts";
import type { KubeObject, Resource } from "../../api/meta.ts";
import { isFinished, pods } from "../../api/workloads.ts";
import { LEASE } from "../../daemon/leadership/election.ts";
import { KNOCK_ANNOTATION, KNOCK_MS } from "../../daemon/leadership/sole-lease.ts";
import type { KubeClient } from "../../kube/client.ts";
import { soleLeaseName } from "../../kube/presence.ts";
import { type Clock, sleep } from "../../runtime/clock.ts";
import { shellWord } from "../../runtime/shell.ts";
import type { Context } from "../context.ts";
import { type Inventory, titleOf } from "./inventory.ts";

const DAEMON_PODS = { labelSelector: "app.kubernetes.io/name=clustercontroller" };
const LEASE_POLL_MS = 250;
const PROBE = { polls: 12, pollMs: 250, message: "no daemon keeps this up to date" };

const deployments: Resource<KubeObject & { spec?: { replicas?: number } }> = {
  apiVersion: "apps/v1",
  kind: "Deployment",
  plural: "deployments",
  namespaced: true,
};

export class StillRunning extends Error {
  constructor(sign: string, cure = "stop it, as with `systemctl disable --now clustercontroller`") {
    super(`a daemon still runs (${sign}); ${cure}, then run uninstall again`);
  }
}

export interface Waiting {
  clock: Clock;
  signal: AbortSignal;
  patienceMs: number;
  say(line: string): void;
}

/** The signs that can be read without writing anything. */
export async function signOfDaemon(
  inventory: Inventory,
  { hint }: Context,
  namespace: string,
  waiting: Waiting,
): Promise<StillRunning | undefined> {
  const deployment = (await inventory.list([deployments], DAEMON_PODS)).find(
    ({ object }) => object.spec?.replicas !== 0 && !object.metadata.deletionTimestamp,
  );
  if (deployment) {
    const { name, namespace: its } = deployment.object.metadata;
    const release = helmReleaseOf(deployment.object);
    const scale = `\`${hint(`kubectl scale deployment ${name} -n ${its} --replicas 0`)}\``;
    const helm = release && `, or \`helm uninstall ${shellWord(release)} -n ${its}\` in that context`;
    return new StillRunning(titleOf(deployment), `stop it with ${scale}${helm ?? ""}`);
  }
  const pod = (await inventory.list([pods], DAEMON_PODS)).find(({ object }) => !isFinished(object));
  if (pod) return new StillRunning(titleOf(pod), "stop it, or wait until it has gone");
  return signInLease(inventory, namespace, waiting);
}

/** Helm removes a daemon's rights along with its pod, so that daemon cannot give up the Lease. It is left to run out. */
async function signInLease(
  inventory: Inventory,
  namespace: string,
  { clock, signal, patienceMs, say }: Waiting,
): Promise<StillRunning | undefined> {
  const read = async (): Promise<NonNullable<Lease["spec"]>> =>
    (await inventory.named([leases], [LEASE], namespace))[0]?.object.spec ?? {};
  const { holderIdentity, renewTime = "", leaseDurationSeconds = 0 } = await read();
  const durationMs = leaseDurationSeconds * 1000;
  const ageMs = clock.wallMs() - Date.parse(renewTime);
  const isHeld = holderIdentity && Math.abs(ageMs) < durationMs;
  if (!isHeld) return undefined;

  const title = `the Lease ${namespace}/${LEASE}`;
  const leftMs = durationMs - Math.max(0, ageMs);
  const left = `${Math.ceil(leftMs / 1000)} s`;
  if (leftMs > patienceMs)
    return new StillRunning(`${holderIdentity} holds ${title}`, `stop it, or if it has just stopped, wait ${left}`);
  say(`Waiting up to ${left} to see whether a daemon renews ${title}.`);
  const untilMs = clock.monotonicMs() + leftMs;
  while (clock.monotonicMs() < untilMs) {
    await sleep(clock, LEASE_POLL_MS, signal);
    signal.throwIfAborted();
    const now = await read();
    if (!now.holderIdentity) break;
    if (now.renewTime !== renewTime) return new StillRunning(`${now.holderIdentity} renewed ${title} just now`);
  }
  return undefined;
}

/**
 * A lone daemon outside the cluster is in no election. So this writes on its Advertisement what is true if it has
 * stopped, and throws if that is corrected. It harms no pod and no peer.
 */
export async function probeForDaemon(
  inventory: Inventory,
  { client, clock, signal }: { client: KubeClient; clock: Clock; signal: AbortSignal },
): Promise<void> {
  const objects = client.resource(advertisements);
  if (!inventory.crds.has(advertisements) || !(await objects.get(OWN_ADVERTISEMENT))?.status) return;
  const status = { published: false, message: PROBE.message };
  await objects.patch(OWN_ADVERTISEMENT, { status }, { subresource: "status" });
  for (let poll = 0; poll < PROBE.polls; poll++) {
    await sleep(clock, PROBE.pollMs, signal);
    const now = await objects.get(OWN_ADVERTISEMENT);
    if (now && now.status?.message !== PROBE.message)
      throw new StillRunning(`it keeps the Advertisement ${OWN_ADVERTISEMENT} up to date`);
  }
}

/** A daemon without leader election may never renew its Lease unasked, but it answers a knock. Throws if one does. */
export async function knockForDaemon(
  inventory: Inventory,
  namespace: string,
  { client, clock, signal }: { client: KubeClient; clock: Clock; signal: AbortSignal },
): Promise<void> {
  const objects = client.resource(leases, namespace);
  for (const { object } of await inventory.list([leases])) {
    const { name, namespace: its } = object.metadata;
    if (its !== namespace || !name.startsWith(soleLeaseName("")) || !object.spec?.holderIdentity) continue;
    const knocked = await objects.patch(name, { metadata: { annotations: { [KNOCK_ANNOTATION]: "uninstall" } } });
    for (const untilMs = clock.monotonicMs() + KNOCK_MS; clock.monotonicMs() < untilMs; ) {
      await sleep(clock, LEASE_POLL_MS, signal);
      const { holderIdentity, renewTime } = (await objects.get(name))?.spec ?? {};
      if (!holderIdentity) break;
      if (renewTime !== knocked.spec?.renewTime)
        throw new StillRunning(`${holderIdentity} renewed the Lease ${namespace}/${name} just now`);
    }
  }
}
