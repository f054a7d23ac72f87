/** A rolling update ends the leader as soon as a new replica is ready. So a standby is ready only if it could lead. */
import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { GROUP } from "../../api/kind.ts";
import type { Lease } from "../../api/lease.ts";
import { KubeClient } from "../../kube/client.ts";
import { isForbidden } from "../../kube/errors.ts";
import { lead } from "../../kube/lease.ts";
import { CLUSTER_ANNOTATION, ELECTION_LEASE } from "../../kube/presence.ts";
import { Scope } from "../../kube/scope.ts";
import { sleep } from "../../runtime/clock.ts";
import { digestOf } from "../../runtime/digest.ts";
import { messageOf } from "../../runtime/errors.ts";
import { keepTrying } from "../../runtime/retry.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { DaemonOptions } from "../options.ts";
import { checkParent, checkStart } from "./preflight.ts";
import { SoleLease } from "./sole-lease.ts";

export const LEASE = ELECTION_LEASE;
/** How often a replica looks whether a daemon without leader election still runs. */
const LOOK_MS = 2000;
/** On the Lease: a digest of the settings by which its holder dials its parent. */
const DIAL_ANNOTATION = `${GROUP}/dial-settings`;
const PROXY_VARIABLES = ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"].flatMap((name) => [name, name.toLowerCase()]);

interface Replica {
  options: DaemonOptions;
  client: KubeClient;
  /** Called often while another replica leads, once this one is fit to succeed it. */
  onStandby(): void;
}

/**
 * Runs `work` whenever this replica leads. One that cannot start never stands for leader. One that would dial
 * otherwise than the leader is not ready until its parent has answered. The others are not held to that, or an
 * outage of the parent would stall every update.
 */
export async function runReplica(
  { options, client, onStandby }: Replica,
  runtime: Runtime,
  work: (signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const reader = new KubeClient(client.connection, runtime);
  await keepTrying("stand for leader", runtime, () => checkStart(options, reader, runtime));

  const settings = dialSettingsOf(options, process.env);
  let isFit = options.parents.length === 0;
  let trial: Scope | undefined;
  const pass = (): void => {
    isFit = true;
    trial?.abort();
  };
  const startTrial = (): Scope => {
    const scope = new Scope(runtime.signal);
    const trying = { ...runtime, signal: scope.signal };
    keepTrying("be a ready standby", trying, () => checkParent(options, reader, trying)).then(
      pass,
      (error: unknown) => {
        if (!scope.signal.aborted) runtime.log.error({ cause: messageOf(error) }, "this standby will not be ready");
      },
    );
    return scope;
  };
  const onRival = (lease?: Lease): void => {
    if (lease?.metadata.annotations?.[DIAL_ANNOTATION] === settings) pass();
    if (isFit) onStandby();
    else trial ??= startTrial();
  };
  const candidate = {
    client,
    namespace: options.namespace,
    name: LEASE,
    identity: `${hostname()}_${randomUUID()}`,
    annotations: { [DIAL_ANNOTATION]: settings, [CLUSTER_ANNOTATION]: options.name },
    onStandby: onRival,
  };
  try {
    await outlastSoleDaemon(new SoleLease(options, client, runtime), runtime, onRival);
    await lead({ ...runtime, ...candidate }, (signal) => {
      pass();
      return work(signal);
    });
  } finally {
    trial?.abort();
  }
}

/** A daemon that runs without leader election leads until it ends. */
async function outlastSoleDaemon(lease: SoleLease, runtime: Runtime, onRival: () => void): Promise<void> {
  const look = (): Promise<string | undefined> =>
    lease.rival().catch((error: unknown) => {
      if (!isForbidden(error)) throw error;
      return undefined;
    });
  for (let known: string | undefined; ; await sleep(runtime.clock, LOOK_MS, runtime.signal)) {
    const leader = await keepTrying("look for another daemon", runtime, look);
    if (leader === undefined) return;
    if (leader !== known) runtime.log.info({ leader }, "standing by");
    known = leader;
    onRival();
  }
}

/** A proxy's password is left out, since whoever may read the Lease could guess it from the digest. */
function dialSettingsOf({ parents, parentCa }: DaemonOptions, env: NodeJS.ProcessEnv): string {
  const proxies = PROXY_VARIABLES.map((variable) => env[variable]?.replace(/^(\w+:\/\/)?.*@/, "$1@"));
  return digestOf(JSON.stringify([parents, parentCa, proxies]));
}
