import { randomUUID } from "node:crypto";
import { pino } from "pino";
import { test as base } from "vitest";
import { type ConfigMap, configMaps, namespaces } from "../../src/api/core.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import type { Objects } from "../../src/kube/objects.ts";
import { borrowControlPlane, type TestControlPlane } from "../support/control-planes.ts";
import { type FaultProxy, startFaultProxy } from "../support/fault-proxy.ts";

export const log = pino({ level: "silent" });

interface Fixtures {
  /** One for the whole file. */
  plane: TestControlPlane;
  /** Straight to the API server. */
  direct: KubeClient;
  proxy: FaultProxy;
  /** Through the proxy. */
  client: KubeClient;
  namespace: string;
  /** The ConfigMaps of the test's namespace, straight from the API server. */
  maps: Objects<ConfigMap>;
  /** Aborts when the test ends. */
  running: AbortSignal;
}

export const test = base.extend<Fixtures>({
  plane: [
    async ({}, use) => {
      const plane = await borrowControlPlane("kube");
      await use(plane);
      await plane.close();
    },
    { scope: "file" },
  ],
  direct: async ({ plane }, use) => {
    const client = new KubeClient(loadKubeconfig({ path: plane.kubeconfig }));
    await use(client);
    client.close();
  },
  proxy: async ({ plane }, use) => {
    const proxy = await startFaultProxy(plane);
    await use(proxy);
    await proxy.close();
  },
  client: async ({ proxy }, use) => {
    const client = new KubeClient(loadKubeconfig({ path: proxy.kubeconfig }));
    await use(client);
    client.close();
  },
  namespace: async ({ direct }, use) => {
    const name = randomUUID();
    await direct.resource(namespaces).create({ metadata: { name } });
    await use(name);
  },
  maps: ({ direct, namespace }, use) => use(direct.resource(configMaps, namespace)),
  running: async ({}, use) => {
    const controller = new AbortController();
    await use(controller.signal);
    controller.abort();
  },
});
