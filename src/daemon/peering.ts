import type { FleetFigures } from "../advertise/fleet-figures.ts";
import { KubeClient } from "../kube/client.ts";
import { startBroker } from "../peering/broker/broker.ts";
import { startPeering } from "../peering/peering.ts";
import { entry } from "../runtime/collections.ts";
import { messageOf } from "../runtime/errors.ts";
import { principalHeader } from "../tree/api-transport.ts";
import type { InTree, Setting } from "./setting.ts";

/** A provider's audit log shows the broker as `fleet:root:` and this. */
const BROKER = principalHeader({ kind: "user", name: "system:clustercontroller:broker", groups: [], verbs: ["admin"] });

interface PeeringBasis {
  inTree: InTree | undefined;
  /** Only the root has them. */
  figures: FleetFigures | undefined;
  /** The advertise and offload modules run. The broker needs neither. */
  hasItsBasis: boolean;
}

export function runPeering({ options, runtime, store }: Setting, client: KubeClient, basis: PeeringBasis): void {
  const { inTree, figures, hasItsBasis } = basis;
  const { name: clusterName, namespace } = options;
  if (inTree?.directory && figures) {
    const { tree, transport, directory } = inTree;
    const clients = new Map([[clusterName, client]]);
    const isFresh = (name: string): boolean =>
      figures.hasHeardFrom(name) && (name === clusterName || !!tree.router.routes.get(name));
    const clientOf = (name: string): KubeClient =>
      entry(clients, name, () => new KubeClient(transport.connection(name, BROKER), { signal: runtime.signal }));
    startBroker({ client, directory, isFresh, clientOf }, runtime);
  }
  if (!hasItsBasis) {
    runtime.log.warn(
      { module: "peering" },
      "this cluster cannot peer: that needs the advertise and offload modules too",
    );
    return;
  }
  const nowMs = (): number => inTree?.tree.time.nowMs() ?? runtime.clock.wallMs();
  startPeering({ client, store, clusterName, namespace, streams: inTree?.streams, nowMs }, runtime).catch(
    (error: unknown) => {
      if (!runtime.signal.aborted)
        runtime.log.error({ module: "peering", cause: messageOf(error) }, "a module cannot start");
    },
  );
}
