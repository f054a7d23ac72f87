import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { pipeline } from "node:stream";
import { pino } from "pino";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import { Informer } from "../../src/kube/informer.ts";
import { HUB } from "./support.ts";

const endpointSlices = {
  apiVersion: "discovery.k8s.io/v1",
  kind: "EndpointSlice",
  plural: "endpointslices",
  namespaced: true,
};

/**
 * Stands in for kube-proxy and a load balancer, for the Services of a namespace. Like them, it knows only the
 * EndpointSlices, sends each connection to any ready endpoint, refuses it if there is none, and leaves open ones alone.
 */
export function startLoadBalancer(kubeconfig: string, namespace: string) {
  const life = new AbortController();
  const client = new KubeClient(loadKubeconfig({ path: kubeconfig }));
  const slices = new Informer(client.resource(endpointSlices, namespace), {
    log: pino({ level: "silent" }),
    signal: life.signal,
  });
  const sockets = new Set<Socket>();
  let turn = 0;

  /** The ready endpoints behind the Service port of this name. */
  const endpoints = (portName: string) =>
    slices.values().flatMap((slice) => {
      const port = slice.ports?.find(({ name }) => name === portName)?.port;
      const ready = port === undefined ? [] : (slice.endpoints ?? []).filter(({ conditions }) => conditions.ready);
      return ready.map(({ addresses, targetRef }) => ({ pod: targetRef.name, host: addresses[0], port }));
    });

  return {
    endpoints,
    /** Gives the `host:port` at which pods and the test reach that port. */
    async expose(portName: string) {
      const server = createServer({ allowHalfOpen: true }, (socket) => {
        const ready = endpoints(portName);
        if (ready.length === 0) return void socket.resetAndDestroy();
        const { host, port } = ready[turn++ % ready.length];
        sockets.add(socket.on("close", () => sockets.delete(socket)));
        pipeline(socket, connect({ host, port, allowHalfOpen: true }), socket, () => {});
      });
      await once(server.listen({ host: HUB, port: 0, signal: life.signal }), "listening");
      return `${HUB}:${(server.address() as AddressInfo).port}`;
    },
    close() {
      life.abort();
      for (const socket of sockets) socket.destroy();
      client.close();
    },
  };
}
