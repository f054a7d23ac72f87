import { setMaxListeners } from "node:events";
import { ROOT } from "../api/cluster.ts";
import { obeyAndRelay } from "../commands/commands.ts";
import { Ledger } from "../commands/executor/ledger.ts";
import { performer } from "../commands/executor/perform.ts";
import { kubernetesShim, type Shim, socketShim } from "../commands/executor/shim.ts";
import { KubeClient } from "../kube/client.ts";
import type { Connection } from "../kube/connection.ts";
import { aborted, sleep } from "../runtime/clock.ts";
import { quietWarnings } from "../runtime/log.ts";
import { keepTrying } from "../runtime/retry.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { VERSION } from "../runtime/version.ts";
import { DirectoryStore } from "../state/directory-store.ts";
import { SecretStore } from "../state/secret-store.ts";
import type { Store } from "../state/store.ts";
import { ApiTransport } from "../tree/api-transport.ts";
import { Streams } from "../tree/streams.ts";
import { Listener } from "../tunnel/listener.ts";
import { CrdKeeper } from "./crd-keeper.ts";
import type { Embedding } from "./daemon.ts";
import { prepareGateway } from "./gateway.ts";
import { keepLeaderLabel } from "./leader-label.ts";
import { prepareMember } from "./member.ts";
import { prepareModules } from "./modules.ts";
import { measureTree } from "./monitoring/tree-metrics.ts";
import type { DaemonOptions } from "./options.ts";
import { prepareRoot } from "./root.ts";
import { Safekeeping } from "./safekeeping.ts";
import type { Setting } from "./setting.ts";
import { prepareSharing } from "./sharing.ts";

/** How long a command that has begun may take to finish at shutdown. It is within a lease's margin of safety. */
const DRAIN_MS = 4000;

/**
 * One active life of the daemon: from the start, or from winning the lease, until the signal aborts.
 * All that waits comes before the tree starts, so that no frame arrives before its handler is there.
 */
export async function serve(
  options: DaemonOptions,
  connection: Connection | undefined,
  outer: Runtime,
  { shutdown, ...embedding }: Embedding & { shutdown: AbortSignal },
): Promise<void> {
  const { clock, log } = outer;
  // The work outlives the outer signal by the time that draining takes.
  const life = new AbortController();
  setMaxListeners(0, life.signal);
  const end = (): void => life.abort();
  outer.signal.throwIfAborted();
  outer.signal.addEventListener("abort", end);
  const runtime = { ...outer, signal: life.signal, warnOfOutage: quietWarnings(log, clock) };
  let listener: Listener | undefined;
  try {
    const client = connection && new KubeClient(connection, runtime);
    const safekeeping = new Safekeeping(options, client, runtime);
    const store = safekeeping.keepDocuments(await openStore(options, client));
    const crds = client && new CrdKeeper(options, client, runtime);
    if (client) client.kindGuard = crds;
    const setting: Setting = { options, runtime, client, store, safekeeping, crds };
    if (client && options.podName) keepLeaderLabel(client, options.namespace, options.podName, runtime);
    const sharing = await prepareSharing(setting);
    if (options.standalone) {
      sharing.start(undefined);
      embedding.onPhase?.("active");
      log.info({ version: VERSION, standalone: true }, "ready");
      return await aborted(life.signal);
    }
    const modules = await prepareModules(setting);
    const role = await (options.name === ROOT ? prepareRoot(setting, modules) : prepareMember(setting, modules));
    const ledger = await keepTrying("read the ledger", runtime, () =>
      Ledger.open({ ...runtime, ...role, store: setting.store }),
    );
    const startGateway = await prepareGateway(setting, modules.directory, sharing.hasSource);

    listener =
      options.listen && new Listener({ ...role, accept: (channel) => tree.reception.accept(channel) }, runtime);
    const port = options.listen && (await listener?.listen(options.listen));
    life.signal.throwIfAborted();
    const tree = role.start(port);
    if (runtime.meter) measureTree(runtime.meter, tree, modules.directory);
    const obedience = obeyAndRelay(tree, ledger, performer(embedding.shim ?? shimOf(setting), clock));
    const streams = new Streams(tree, role.secureContext);
    const transport = new ApiTransport(streams);
    life.signal.addEventListener("abort", () => transport.destroy());
    startGateway(tree, streams, transport);
    modules.start(tree, obedience);
    sharing.start({ tree, streams, transport, directory: modules.directory });
    embedding.onPhase?.("active");

    const announceReady = (): void => {
      log.info({ version: VERSION, path: tree.identity.member.path.join("/"), port }, "ready");
      embedding.onReady?.(tree, streams);
    };
    if (tree.identity.isRoot) announceReady();
    const stopWaiting = tree.router.onParent.add(() => {
      stopWaiting();
      announceReady();
    });

    outer.signal.removeEventListener("abort", end);
    await Promise.race([aborted(outer.signal), role.expelled]);
    listener?.close();
    // The lease is lost, and a successor may be at work already.
    if (!shutdown.aborted) return;
    const drained = Promise.all([obedience.drain().then(role.flush), safekeeping.flush()]);
    await Promise.race([drained, sleep(clock, DRAIN_MS, life.signal)]);
  } finally {
    outer.signal.removeEventListener("abort", end);
    listener?.close();
    end();
  }
}

async function openStore({ stateDir, namespace }: DaemonOptions, client: KubeClient | undefined): Promise<Store> {
  if (stateDir !== undefined) return DirectoryStore.open(stateDir);
  if (!client) throw new Error("the daemon has neither an API nor a state directory");
  return new SecretStore(client, namespace);
}

function shimOf({ options, client }: Setting): Shim {
  if (options.shimSocket !== undefined) return socketShim(options.shimSocket);
  if (!client) throw new Error("the daemon has neither an API nor a shim");
  return kubernetesShim(client, options.commandUser);
}
