import { withoutQuery } from "../../api/request-url.ts";
import type { KubeClient } from "../../kube/client.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { chore } from "../../runtime/chore.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { joinHostPort, type ListenAddress } from "../../tunnel/address.ts";
import { openHttpsServer, ownCertificate } from "../../tunnel/https-server.ts";
import type { Offloader } from "../source/offloader.ts";
import type { KubeletEndpoint, VirtualNodes } from "../source/virtual-nodes.ts";
import { KubeletApi } from "./kubelet-api.ts";
import { REVIEWERS, webhookRegistrar } from "./webhook.ts";

export const ENDPOINT_SECRET = "clustercontroller-offload-serving";
const REGISTER_EVERY_MS = 60_000;

export interface EndpointOptions {
  listen: ListenAddress;
  /** Where the API server reaches it. Without a port, it is the one that it listens on. */
  host: string;
  port: number | undefined;
}

export interface Endpoint extends KubeletEndpoint {
  serve(offloader: Offloader, nodes: VirtualNodes): Promise<void>;
}

/** The one port that this cluster's API server dials: for the webhook, and as the kubelet of every virtual node. */
export async function openEndpoint(
  { listen, host, port: advertisedPort }: EndpointOptions,
  { client, namespace }: { client: KubeClient; namespace: string },
  runtime: Runtime,
): Promise<Endpoint> {
  const certificates = ownCertificate(client, namespace, ENDPOINT_SECRET, host, runtime.clock);
  const server = await openHttpsServer(
    { name: "the offload endpoint", flag: "--offload-listen", listen, certificates },
    runtime,
  );
  const port = advertisedPort ?? server.port;
  return {
    host,
    port,
    async serve(offloader, nodes) {
      const kubelet = new KubeletApi(client, offloader, runtime);
      server.serve((call) => REVIEWERS.get(withoutQuery(call.request.url ?? ""))?.(call) ?? kubelet.handle(call));
      const registerWith = webhookRegistrar(client, `https://${joinHostPort(host, port)}`);
      const register = chore("register the webhook", REGISTER_EVERY_MS, runtime, () =>
        registerWith({ ca: server.ca() ?? "", hasVirtualNodes: nodes.cache.size > 0 }),
      );
      const reconcile = async (key: string): Promise<void> => {
        await register.run();
        queue.addAfter(key, REGISTER_EVERY_MS);
      };
      const queue = new WorkQueue({ ...runtime, name: "webhook", reconcile });
      await nodes.cache.whenSynced();
      nodes.cache.onChange((_name, current, previous) => !(current && previous) && queue.add("webhook"));
      queue.add("webhook");
    },
  };
}
